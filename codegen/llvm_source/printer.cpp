#include "codegen/llvm_source/printer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/fault.hpp"
#include "base/fault_pending.hpp"
#include "codegen/llvm_source/element.hpp"
#include "codegen/llvm_source/memory.hpp"
#include "codegen/llvm_source/term.hpp"

namespace kiln::codegen {
namespace llvm_source {
namespace {

/// Tells LLVM to keep 512-bit vectors whole, and to touch each page of a large stack frame.
constexpr std::string_view kAttributes =
    R"(nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" )"
    R"("probe-stack"="inline-asm")";

/// A gather waits until each store past the caches has reached memory, which makes it many times
/// slower. So a kernel that has one ignores the hint.
bool gains_by_bypassing_caches(const Kernel& kernel) {
  bool is_asked = false;
  for (const Instruction& instruction : kernel.instructions) {
    if (instruction.opcode == Opcode::load || instruction.opcode == Opcode::store) {
      if (kernel[instruction.operands[0]].type.lanes > 1) {
        return false;
      }
      is_asked = is_asked || instruction.immediate != 0;
    }
  }
  return is_asked;
}

/// The kernel's own code goes in an inner function, because only a parameter can be `noalias`.
class Printer {
 public:
  Printer(const Kernel& kernel, const Target& target)
      : kernel_(kernel),
        function_(target),
        entry_(target),
        terms_(kernel.instructions.size()),
        buffers_(kernel.buffers.size()),
        bypasses_caches_(gains_by_bypassing_caches(kernel)) {}

  std::string print() {
    unpack_arguments();
    allocate_shared_buffers();
    count({&function_, {i32}, "%first"}, {&function_, {i32}, "%end"}, 1, [&](const Term& block) {
      block_index_ = block;
      write_body(kernel_.body);
    });
    entry_.run("call void @{}.blocks({}i32 %first, i32 %end)", kernel_.name, parameters_);
    if (bypasses_caches_) {  // Such stores are not ordered by what the threads synchronise with.
      entry_.run("fence seq_cst");
    }

    std::string text = fmt::format("target triple = \"{}-unknown-linux-gnu\"\n\n",
                                   function_.is_x86() ? "x86_64" : "aarch64");
    text += definition("internal void @" + kernel_.name + ".blocks", parameters_, function_);
    text += definition("void @" + kernel_.name, "ptr %arguments, ", entry_);
    for (const std::string& declaration : function_.declarations()) {
      text += declaration + "\n";
    }
    return text + fmt::format("\nattributes #0 = {{ {} }}\n", kAttributes);
  }

 private:
  static std::string definition(std::string_view head, std::string_view parameters,
                                const Function& function) {
    return fmt::format("define {}({}i32 %first, i32 %end) #0 {{\n{}  ret void\n}}\n\n", head,
                       parameters, function.body());
  }

  void unpack_arguments() {
    std::int64_t offset = 0;
    for (std::size_t number = 0; number < kernel_.parameters.size(); ++number) {
      const Parameter& parameter = kernel_.parameters[number];
      const bool pointer = parameter.buffer >= 0;
      const std::string type = pointer ? "ptr" : type_name({parameter.dtype});
      const int bytes = pointer ? sizeof(void*) : dtype_bytes(parameter.dtype);
      offset = round_up(offset, bytes);
      const std::string address = entry_.define("getelementptr i8, ptr %arguments, i64 {}", offset);
      entry_.run("%p{} = load {}, ptr {}, align 1", number, type, address);
      parameters_ += fmt::format("{}{} %p{}, ", type, pointer ? " noalias" : "", number);
      if (pointer) {
        buffers_[parameter.buffer] = fmt::format("%p{}", number);
      }
      offset += bytes;
    }
  }

  void allocate_shared_buffers() {
    for (std::size_t number = 0; number < kernel_.buffers.size(); ++number) {
      const Buffer& buffer = kernel_.buffers[number];
      if (buffer.space == Buffer::Space::shared) {
        buffers_[number] = function_.allocate(
            fmt::format("[{} x i8]", storage_bytes(buffer.dtype, buffer.size)), 64);
      }
    }
  }

  void write_body(const std::vector<Value>& body) {
    for (const Value value : body) {
      terms_[value.id] = write(value);
    }
  }

  /// The instruction's result, if it has one. That of a variable is its address.
  Term write(Value value) {
    const Instruction& instruction = kernel_[value];
    const Type type = instruction.type;
    std::vector<Term> operands;
    for (const Value operand : instruction.operands) {
      operands.push_back(terms_[operand.id]);
    }
    switch (instruction.opcode) {
      case Opcode::constant:
        return function_.constant({type.dtype, instruction.immediate});
      case Opcode::parameter:
        return {&function_, type, fmt::format("%p{}", instruction.immediate)};
      case Opcode::block_index:
        return block_index_;
      case Opcode::element:
        return write_element(instruction.element, operands, type.dtype);
      case Opcode::splat:
        return splat(operands[0], type.lanes);
      case Opcode::compose:
        return compose(operands);
      case Opcode::pick:
        return pick(instruction, operands);
      case Opcode::opaque:  // Only GPU schedules have registers to save this way.
        return operands[0];
      case Opcode::load:
        return write_load(access_of(instruction, operands, 1));
      case Opcode::variable: {
        const Term variable{&function_, operands[0].type,
                            function_.allocate(type_name(operands[0].type), 64)};
        assign(variable, operands[0]);
        return variable;
      }
      case Opcode::read:
        return function_.term(type, "load {}, ptr {}", type_name(type), operands[0].name);
      default:
        write_statement(value, operands);
        return {};
    }
  }

  void write_statement(Value value, const std::vector<Term>& operands) {
    const Instruction& instruction = kernel_[value];
    switch (instruction.opcode) {
      case Opcode::store:
        (bypasses_caches_ && instruction.immediate != 0 ? write_store_past_caches : write_store)(
            access_of(instruction, operands, 2), operands[1]);
        break;
      case Opcode::prefetch:
        write_prefetch(access_of(instruction, operands, 1));
        break;
      case Opcode::atomic_add:
        write_atomic_add(access_of(instruction, operands, 2), operands[1]);
        break;
      case Opcode::assign:
        assign(operands[0], operands[1]);
        break;
      case Opcode::loop:
        count(operands[0], operands[1], operands[2], [&](const Term& counter) {
          terms_[value.id] = counter;
          write_body(instruction.body);
        });
        break;
      case Opcode::branch:
        function_.when(operands[0], [&] { write_body(instruction.body); });
        break;
      case Opcode::fault:
        report_fault(instruction, operands);
        break;
      default:
        internal_error("a CPU kernel holds an instruction that is for GPUs");
    }
  }

  Access access_of(const Instruction& instruction, const std::vector<Term>& operands,
                   std::size_t mask_position) const {
    const bool masked = operands.size() > mask_position;
    return {.base = buffers_[instruction.buffer],
            .type = mask_position > 1 ? operands[1].type : instruction.type,
            .offset = operands[0],
            .mask = masked ? &operands[mask_position] : nullptr,
            .alignment = instruction.alignment};
  }

  void assign(const Term& variable, const Term& value) {
    function_.run("store {}, ptr {}", value.typed(), variable.name);
  }

  Term pick(const Instruction& instruction, const std::vector<Term>& sources) {
    const int lanes = sources[0].type.lanes;
    if (lanes == 1 || instruction.selection.size() == 1) {
      std::vector<Term> picked;
      for (const int lane : instruction.selection) {
        picked.push_back(lane_of(sources[lane / lanes], lane % lanes));
      }
      return compose(picked);
    }
    std::string selection;
    for (const int lane : instruction.selection) {
      selection += fmt::format("{}i32 {}", selection.empty() ? "" : ", ", lane);
    }
    return function_.term(instruction.type, "shufflevector {}, {}, <{} x i32> <{}>",
                          sources.front().typed(), sources.back().typed(), instruction.type.lanes,
                          selection);
  }

  void report_fault(const Instruction& instruction, const std::vector<Term>& operands) {
    const std::string& record = buffers_[instruction.buffer];
    const std::string exchange =
        function_.define("cmpxchg ptr {}, i32 0, i32 {} acquire monotonic", record,
                         static_cast<std::int32_t>(instruction.immediate | kFaultPending));
    const auto fill = [&](std::size_t offset, const Term& field) {
      function_.run("store {}, ptr {}", field.typed(),
                    function_.define("getelementptr i8, ptr {}, i64 {}", record, offset));
    };
    function_.when(function_.term({boolean}, "extractvalue {{ i32, i1 }} {}, 1", exchange), [&] {
      fill(offsetof(FaultRecord, value), operands[0]);
      fill(offsetof(FaultRecord, limit), operands[1]);
      if (!kernel_.label.empty()) {
        constexpr std::size_t kPlace = offsetof(FaultRecord, place);
        const Term first = function_.constant({i32, 0});
        fill(kPlace + offsetof(FaultPlace, block), block_index_);
        copy_line(record, kPlace + offsetof(FaultPlace, kernel), kernel_.label, first);
        copy_line(record, kPlace + offsetof(FaultPlace, operation), instruction.text,
                  operands.size() > 2 ? operands[2] : first);
      }
      function_.run("store atomic i32 {}, ptr {} release, align 4", instruction.immediate, record);
    });
  }

  /// Copies line number `which` of `lines` into the FaultPlace::Text at `offset` in `record`.
  void copy_line(const std::string& record, std::size_t offset, const std::string& lines,
                 const Term& which) {
    constexpr std::size_t kWidth = FaultPlace::kTextBytes;
    std::string table;
    for (std::size_t start = 0; start <= lines.size();) {
      const std::size_t end = std::min(lines.find('\n', start), lines.size());
      std::string line = lines.substr(start, end - start);
      line.resize(kWidth);
      table += line;
      start = end + 1;
    }
    const auto [entry, is_new] = tables_.try_emplace(table, tables_.size());
    if (is_new) {
      const std::vector<std::uint8_t> bytes(table.begin(), table.end());
      function_.declare(fmt::format(R"(@text.{} = private constant [{} x i8] c"\{:02X}")",
                                    entry->second, bytes.size(), fmt::join(bytes, "\\")));
    }
    const std::string from = function_.define("getelementptr [{} x i8], ptr @text.{}, {}", kWidth,
                                              entry->second, which.typed());
    const std::string text = function_.define("load <{} x i8>, ptr {}, align 1", kWidth, from);
    function_.run("store <{} x i8> {}, ptr {}, align 1", kWidth, text,
                  function_.define("getelementptr i8, ptr {}, i64 {}", record, offset));
  }

  const Kernel& kernel_;
  Function function_;
  Function entry_;
  std::vector<Term> terms_;                    ///< By Value::id.
  std::vector<std::string> buffers_;           ///< The address of each.
  std::string parameters_;                     ///< Each is followed by a comma.
  std::map<std::string, std::size_t> tables_;  ///< The number of each table of texts.
  Term block_index_;
  bool bypasses_caches_;
};

}  // namespace
}  // namespace llvm_source

std::string print_llvm_source(const Kernel& kernel, const Target& target) {
  return llvm_source::Printer(kernel, target).print();
}

}  // namespace kiln::codegen
