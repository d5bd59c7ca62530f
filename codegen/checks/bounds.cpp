#include "codegen/checks/bounds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "base/dtype.hpp"
#include "codegen/kernel/builder.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;
using ir::Index;

bool is_access(const Instruction& instruction) {
  return instruction.opcode == Opcode::load || instruction.opcode == Opcode::store ||
         instruction.opcode == Opcode::atomic_add || instruction.opcode == Opcode::cluster_store;
}

// A bad access is masked off and noted in two registers, and the thread reports it when it ends. So
// the code between stays free of branches, and keeps as many loads in flight as it did.
class CheckInserter {
 public:
  CheckInserter(ProgramBuilder& program, Kernel kernel, std::vector<Binding>& bindings)
      : program_(program), builder_(std::move(kernel)), bindings_(bindings) {}

  Kernel run() && {
    const std::vector<Value> body = std::exchange(builder_.kernel().body, {});
    if (!builder_.kernel().functions.empty()) {
      builder_.foreign_statement("kiln::detail::begin_checks({})", {builder_.address(record())});
    }
    if (builder_.kernel().checks.bounds) {
      site_ = builder_.variable(builder_.integer(i32, kNoSite));
      place_ = builder_.variable(builder_.integer(widest_offset(), 0));
    }
    builder_.rebuild(body, [&](Value value) {
      return site_ && is_access(builder_.kernel()[value]) ? guard(value) : Value();
    });
    if (!sites_.empty()) {
      report();
    }
    return std::move(builder_).finish();
  }

 private:
  static constexpr int kNoSite = -1;

  /// The loads, or the stores, of one buffer.
  struct Site {
    int buffer;
    bool loads;
    friend bool operator==(const Site&, const Site&) = default;
  };

  struct Uniform {
    Index index;
    Value value;
  };

  DType widest_offset() {
    const Kernel& kernel = builder_.kernel();
    const auto is_wide = [&](const Instruction& instruction) {
      return is_access(instruction) && builder_.dtype_of(instruction.operands[0]) == i64;
    };
    return std::ranges::any_of(kernel.instructions, is_wide) ? i64 : i32;
  }

  int record() {
    const auto found = std::ranges::find(bindings_, Binding::Kind::fault_record, &Binding::kind);
    if (found != bindings_.end()) {
      return builder_.kernel().parameters[found - bindings_.begin()].buffer;
    }
    bindings_.push_back({.kind = Binding::Kind::fault_record});
    return builder_.global_buffer(u32, true);
  }

  Reach reach(int number) {
    const Kernel& kernel = builder_.kernel();
    const Buffer& buffer = kernel.buffers[number];
    if (buffer.space == Buffer::Space::shared) {
      return {0, buffer.size, program_.target().is_gpu() ? "shared memory" : "scratch memory"};
    }
    const auto parameter = std::ranges::find(kernel.parameters, number, &Parameter::buffer);
    const Binding& binding = bindings_[parameter - kernel.parameters.begin()];
    return reach_of(program_.tensor(binding.number), buffer.dtype);
  }

  Value uniform(const Index& index, DType dtype) {
    if (index.constant()) {
      return builder_.integer(dtype, index.offset());
    }
    for (const Uniform& known : uniforms_) {
      if (known.index == index && builder_.dtype_of(known.value) == dtype) {
        return known.value;
      }
    }
    bindings_.push_back({.index = index});
    return uniforms_.emplace_back(Uniform{index, builder_.scalar_parameter(dtype)}).value;
  }

  Value ramp(DType dtype, int lanes) {
    std::vector<Value> numbers;
    for (int lane = 0; lane < lanes; ++lane) {
      numbers.push_back(builder_.integer(dtype, lane));
    }
    return builder_.compose(numbers);
  }

  // Narrows the access's mask. One that can't have a mask gets a condition instead.
  Value guard(Value value) {
    const Instruction access = builder_.kernel()[value];
    const bool loads = access.opcode == Opcode::load;
    const bool takes_mask = access.opcode != Opcode::cluster_store && access.immediate == 0;
    const std::size_t mask_position = loads ? 1 : 2;
    const bool has_mask = takes_mask && access.operands.size() > mask_position;
    const Value mask = has_mask ? access.operands[mask_position] : Value();
    const DType dtype = builder_.dtype_of(access.operands[0]);
    const Reach bounds = reach(access.buffer);

    Value place = builder_.subtract(access.operands[0], uniform(bounds.first, dtype));
    if (builder_.lanes_of(place) == 1 && mask && builder_.lanes_of(mask) > 1) {
      place = builder_.add(place, ramp(dtype, access.type.lanes));
    }
    Index starts = max(bounds.size - (access.type.lanes / builder_.lanes_of(place) - 1), 0);
    starts = dtype == i32 ? min(starts, std::numeric_limits<std::int32_t>::max()) : starts;
    const Value inside = builder_.less(builder_.bitcast(place, unsigned_of(dtype)),
                                       uniform(starts, unsigned_of(dtype)));
    if (builder_.constant_of(inside) == Scalar{boolean, 1}) {
      return {};
    }
    note(builder_.both(mask, builder_.element(ElementOp::invert, {inside})), place,
         {access.buffer, loads});
    if (!takes_mask) {
      return inside;
    }
    const Value narrowed = builder_.both(mask, inside);
    std::vector<Value>& operands = builder_.kernel().instructions[value.id].operands;
    operands.resize(mask_position);
    operands.push_back(narrowed);
    return {};
  }

  void note(Value outside, Value place, Site site) {
    const auto number = std::ranges::find(sites_, site) - sites_.begin();
    if (number == std::ssize(sites_)) {
      sites_.push_back(site);
    }
    const auto keep_if = [&](Value condition) {
      const Value bad =
          builder_.cast(builder_.first_where(outside, place), builder_.dtype_of(place_));
      const Value own = builder_.integer(i32, number);
      builder_.assign(place_, builder_.where(condition, bad, builder_.read(place_)));
      builder_.assign(site_, builder_.where(condition, own, builder_.read(site_)));
    };
    const Target& target = program_.target();
    if (!target.is_gpu() || builder_.lanes_of(outside) > 1) {
      return builder_.branch(builder_.any_lane(outside), [&] {
        keep_if(builder_.with_integer(ElementOp::equal, builder_.read(site_), kNoSite));
      });
    }
    // Keeping the last is cheaper than keeping the first.
    keep_if(outside);
    if (target.backend == Backend::cuda && !target.emulated) {
      // Otherwise NVRTC moves the choices to the end, and holds every offset until then.
      const bool is_wide = builder_.dtype_of(place_) == i64;
      builder_.foreign_statement(is_wide ? R"(asm volatile("" : "+r"({}), "+l"({})))"
                                         : R"(asm volatile("" : "+r"({}), "+r"({})))",
                                 {site_, place_});
    }
  }

  void report() {
    const Value site = builder_.read(site_);
    builder_.branch(builder_.with_integer(ElementOp::not_equal, site, kNoSite), [&] {
      std::vector<std::string> operations;
      Value size;
      for (const auto [buffer, loads] : sites_) {
        const Reach bounds = reach(buffer);
        const Value own = uniform(bounds.size, i64);
        const Value is_it = builder_.with_integer(ElementOp::equal, site, std::ssize(operations));
        size = size ? builder_.where(is_it, own, size) : own;
        operations.push_back((loads ? "a load from " : "a store to ") + bounds.name);
      }
      // A vector may start inside, and then it is the element at the end that is missing.
      const Value place = builder_.cast(builder_.read(place_), i64);
      const Value index = builder_.where(builder_.with_integer(ElementOp::less, place, 0), place,
                                         builder_.element(ElementOp::maximum, {place, size}));
      builder_.fault(record(), FaultCode::bounds, index, size,
                     fmt::to_string(fmt::join(operations, "\n")), site);
    });
  }

  ProgramBuilder& program_;
  Builder builder_;
  std::vector<Binding>& bindings_;
  std::vector<Site> sites_;
  std::vector<Uniform> uniforms_;
  Value site_;   ///< A variable: the number of the site of one of the thread's bad accesses.
  Value place_;  ///< A variable: how far into the buffer that was.
};

}  // namespace

Reach reach_of(const Tensor& tensor, DType dtype) {
  using Source = plan::Parameter::Source;
  const int units = tensor.packed && !tensor.dense ? 2 : 1;
  const int bytes = dtype_bytes(tensor.dtype);
  const Index first = ceil_div(floor_div(tensor.lowest, units) * bytes, dtype_bytes(dtype));
  const Index end =
      floor_div(ceil_div(tensor.lowest + tensor.span, units) * bytes, dtype_bytes(dtype));
  const std::string name =
      tensor.source == Source::temporary
          ? "a temporary"
          : fmt::format("{} {}", tensor.source == Source::result ? "result" : "argument",
                        tensor.number);
  return {first, max(end - first, 0), name};
}

Kernel with_checks(ProgramBuilder& program, Kernel kernel, std::vector<Binding>& bindings) {
  kernel.checks = program.options().checks;
  if (!kernel.checks.any()) {
    return kernel;
  }
  kernel.label = fmt::format("{} ({})", kernel.name, program.operations());
  return CheckInserter(program, std::move(kernel), bindings).run();
}

}  // namespace kiln::codegen
