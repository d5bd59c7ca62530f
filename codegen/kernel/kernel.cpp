// The verifier and the one pass of the kernel IR.
#include "codegen/kernel/kernel.hpp"

#include <bit>
#include <ranges>

#include "base/dtype.hpp"
#include "base/error.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel), visible_(kernel.instructions.size()) {}

  void check_body(const std::vector<Value>& body) {
    for (const Value value : body) {
      const Instruction& instruction = kernel_[value];
      check(instruction);
      visible_[value.id] = true;
      check_body(instruction.body);
      visible_[value.id] = instruction.opcode != Opcode::loop;
    }
    for (const Value value : body) {
      visible_[value.id] = false;
    }
  }

 private:
  Type operand(const Instruction& instruction, std::size_t number) const {
    return kernel_[instruction.operands.at(number)].type;
  }

  void check(const Instruction& instruction) const {
    const Type type = instruction.type;
    ensure(std::has_single_bit(static_cast<unsigned>(type.lanes)), "lanes are a power of two");
    ensure(type.dtype < f8e4m3, "the kernel IR has no fp8 or i4");
    for (const Value value : instruction.operands) {
      ensure(value && visible_[value.id], "an operand is out of scope");
    }
    switch (instruction.opcode) {
      case Opcode::element:
        return check_element(instruction);
      case Opcode::load:
        return check_access(instruction, 1);
      case Opcode::store:
      case Opcode::atomic_add:
        ensure(kernel_.buffers.at(instruction.buffer).written, "a read-only buffer is written");
        return check_access(instruction, 2);
      case Opcode::assign:
        return ensure(operand(instruction, 1) == type, "a variable changes its type");
      case Opcode::loop:
        return ensure(operand(instruction, 1) == type && operand(instruction, 2) == type,
                      "a loop's bounds differ in type");
      case Opcode::branch:
        return ensure(operand(instruction, 0) == Type{boolean}, "a branch needs one bool");
      case Opcode::shuffle:
        return ensure(
            type.lanes == 1 && dtype_bits(type.dtype) >= 32 && operand(instruction, 1) == Type{i32},
            "a shuffle takes a wide scalar and an i32");
      default:
        return;
    }
  }

  void check_element(const Instruction& instruction) const {
    const ElementOp op = instruction.element;
    const Type type = instruction.type;
    const Type from = operand(instruction, instruction.operands.size() - 1);
    ensure(std::ssize(instruction.operands) == arity_of(op), "wrong number of operands");
    ensure(accepts(op, from.dtype) && from.lanes == type.lanes, "wrong type of operand");
    ensure(op != ElementOp::floor_divide && op != ElementOp::mod, "an operation was not expanded");
    for (std::size_t i = op == ElementOp::where ? 1 : 0; i < instruction.operands.size(); ++i) {
      ensure(operand(instruction, i) == from, "operands differ in type");
    }
    if (is_small_float(from.dtype) || is_small_float(type.dtype)) {
      const bool converts = op == ElementOp::cast && (from.dtype == f32 || type.dtype == f32);
      ensure(converts || op == ElementOp::bitcast || op == ElementOp::where,
             "arithmetic on a small float");
    }
  }

  static bool accepts(ElementOp op, DType dtype) {
    return ir::accepts(op, dtype) || (op == ElementOp::divide && is_integer(dtype));
  }

  void check_access(const Instruction& instruction, std::size_t mask) const {
    const auto fits = [&](Type type) {
      return type.lanes == 1 || type.lanes == instruction.type.lanes;
    };
    const Type offset = operand(instruction, 0);
    ensure(kernel_.buffers.at(instruction.buffer).dtype == instruction.type.dtype,
           "an access has the wrong dtype");
    ensure((offset.dtype == i32 || offset.dtype == i64) && fits(offset), "a malformed offset");
    if (instruction.operands.size() > mask) {
      ensure(operand(instruction, mask).dtype == boolean && fits(operand(instruction, mask)),
             "a malformed mask");
    }
  }

  const Kernel& kernel_;
  std::vector<bool> visible_;
};

bool has_effect(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::foreign:
      return instruction.immediate != 0;
    case Opcode::store:
    case Opcode::prefetch:
    case Opcode::atomic_add:
    case Opcode::assign:
    case Opcode::barrier:
    case Opcode::cluster_arrive:
    case Opcode::cluster_wait:
    case Opcode::cluster_store:
    case Opcode::fault:
      return true;
    default:
      return false;
  }
}

// Uses come after definitions, so one backward sweep finds everything that is needed.
void sweep(Kernel& kernel, std::vector<Value>& body, std::vector<bool>& needed) {
  for (const Value value : std::views::reverse(body)) {
    Instruction& instruction = kernel.instructions[value.id];
    sweep(kernel, instruction.body, needed);
    if (needed[value.id] || has_effect(instruction) || !instruction.body.empty()) {
      needed[value.id] = true;
      for (const Value operand : instruction.operands) {
        needed[operand.id] = true;
      }
    }
  }
  std::erase_if(body, [&](Value value) { return !needed[value.id]; });
}

}  // namespace

void verify(const Kernel& kernel) {
  Verifier(kernel).check_body(kernel.body);
}

void remove_dead_code(Kernel& kernel) {
  std::vector<bool> needed(kernel.instructions.size());
  sweep(kernel, kernel.body, needed);
}

}  // namespace kiln::codegen
