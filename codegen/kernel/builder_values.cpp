// Pure values, and the folding that keeps index arithmetic and masks out of the generated source.
#include <algorithm>
#include <numeric>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/kernel/builder.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;

std::optional<Scalar> fold_integers(ElementOp op, Scalar a, Scalar b) {
  const auto wrapped = [&](std::uint64_t bits) {
    return Scalar::from_integer(a.dtype, static_cast<std::int64_t>(bits));
  };
  const auto truth = [](bool value) { return Scalar{boolean, value ? 1U : 0U}; };
  const bool is_less =
      is_signed_integer(a.dtype) ? a.to_integer() < b.to_integer() : a.bits < b.bits;
  switch (op) {
    case ElementOp::add:
      return wrapped(a.bits + b.bits);
    case ElementOp::subtract:
      return wrapped(a.bits - b.bits);
    case ElementOp::multiply:
      return wrapped(a.bits * b.bits);
    case ElementOp::bit_and:
      return wrapped(a.bits & b.bits);
    case ElementOp::bit_or:
      return wrapped(a.bits | b.bits);
    case ElementOp::equal:
      return truth(a == b);
    case ElementOp::not_equal:
      return truth(a != b);
    case ElementOp::less:
      return truth(is_less);
    case ElementOp::less_equal:
      return truth(is_less || a == b);
    default:
      return std::nullopt;
  }
}

bool commutes(ElementOp op) {
  return op == ElementOp::add || op == ElementOp::multiply || op == ElementOp::bit_and ||
         op == ElementOp::bit_or;
}

bool is_right_identity(ElementOp op, Scalar value) {
  switch (op) {
    case ElementOp::add:
    case ElementOp::subtract:
    case ElementOp::bit_or:
    case ElementOp::shift_left:
    case ElementOp::shift_right:
      return value.bits == 0;
    case ElementOp::multiply:
    case ElementOp::divide:
      return value.bits == 1;
    case ElementOp::bit_and:
      return value == Scalar::from_integer(value.dtype, -1);
    default:
      return false;
  }
}

}  // namespace

Value Builder::constant(Scalar value) {
  return append_pure({.opcode = Opcode::constant, .type = {value.dtype}, .immediate = value.bits});
}

Value Builder::integer(DType dtype, std::int64_t value) {
  return constant(Scalar::from_integer(dtype, value));
}

Value Builder::real(DType dtype, double value) {
  return constant(Scalar::from_double(dtype, value));
}

Value Builder::unsplat(Value value) const {
  return kernel_[value].opcode == Opcode::splat ? kernel_[value].operands[0] : value;
}

std::optional<Scalar> Builder::constant_of(Value value) const {
  const Instruction& instruction = kernel_[unsplat(value)];
  if (instruction.opcode != Opcode::constant) {
    return std::nullopt;
  }
  return Scalar{instruction.type.dtype, instruction.immediate};
}

Value Builder::fold(ElementOp op, DType dtype, std::span<const Value> operands) {
  const std::optional<Scalar> first = constant_of(operands[0]);
  if (op == ElementOp::cast || op == ElementOp::bitcast) {
    if (dtype_of(operands[0]) == dtype) {
      return operands[0];
    }
    return first ? constant(op == ElementOp::cast ? first->cast(dtype) : Scalar{dtype, first->bits})
                 : Value();
  }
  if (op == ElementOp::where) {
    if (first) {
      return operands[first->bits != 0 ? 1 : 2];
    }
    return operands[1] == operands[2] ? operands[1] : Value();
  }
  if (op == ElementOp::invert && first && dtype == boolean) {
    return integer(boolean, first->bits == 0 ? 1 : 0);
  }
  if (operands.size() != 2 || is_float(dtype_of(operands[0]))) {
    return {};
  }
  const std::optional<Scalar> second = constant_of(operands[1]);
  if (first && second) {
    if (const std::optional<Scalar> result = fold_integers(op, *first, *second)) {
      return constant(*result);
    }
  }
  for (const int side : {1, 0}) {
    const std::optional<Scalar>& known = side == 1 ? second : first;
    if (!known || (side == 0 && !commutes(op))) {
      continue;
    }
    if (is_right_identity(op, *known)) {
      return operands[1 - side];
    }
    if (known->bits == 0 && (op == ElementOp::multiply || op == ElementOp::bit_and)) {
      return operands[side];
    }
  }
  return {};
}

Value Builder::make_element(ElementOp op, DType dtype, std::vector<Value> operands) {
  int lanes = 1;
  int varying_lanes = 1;
  for (Value& operand : operands) {
    lanes = std::max(lanes, lanes_of(operand));
    operand = unsplat(operand);
    varying_lanes = std::max(varying_lanes, lanes_of(operand));
  }
  if (const Value folded = fold(op, dtype, operands)) {
    return splat(folded, lanes);
  }
  for (std::size_t i = op == ElementOp::where ? 1 : 0; i < operands.size(); ++i) {
    operands[i] = splat(operands[i], varying_lanes);
  }
  const Value result = append_pure({.opcode = Opcode::element,
                                    .type = {dtype, varying_lanes},
                                    .operands = std::move(operands),
                                    .element = op});
  return splat(result, lanes);
}

Value Builder::element(ElementOp op, std::vector<Value> operands) {
  const DType dtype = ir::is_comparison(op) ? boolean : dtype_of(operands.back());
  return make_element(op, dtype, std::move(operands));
}

Value Builder::cast(Value value, DType dtype) {
  return make_element(ElementOp::cast, dtype, {value});
}

Value Builder::bitcast(Value value, DType dtype) {
  return make_element(ElementOp::bitcast, dtype, {value});
}

Value Builder::where(Value condition, Value a, Value b) {
  return condition ? element(ElementOp::where, {condition, a, b}) : a;
}

Value Builder::with_integer(ElementOp op, Value a, std::int64_t b) {
  return element(op, {a, integer(dtype_of(a), b)});
}

Value Builder::with_real(ElementOp op, Value a, double b) {
  return element(op, {a, real(dtype_of(a), b)});
}

Value Builder::both(Value a, Value b) {
  if (!a || !b || a == b) {
    return a ? a : b;
  }
  return element(ElementOp::bit_and, {a, b});
}

Value Builder::any_lane(Value condition) {
  for (int lanes = lanes_of(condition) / 2; lanes > 0; lanes /= 2) {
    const auto half = [&](int first) {
      std::vector<int> selection(lanes);
      std::iota(selection.begin(), selection.end(), first);
      return pick({condition}, selection);
    };
    const Value low = half(0);
    condition = element(ElementOp::bit_or, {low, half(lanes)});
  }
  return condition;
}

Value Builder::first_where(Value condition, Value value) {
  Value first = lane(value, lanes_of(condition) - 1);
  for (int number = lanes_of(condition) - 2; number >= 0; --number) {
    first = where(lane(condition, number), lane(value, number), first);
  }
  return first;
}

Value Builder::splat(Value value, int lanes) {
  if (lanes_of(value) == lanes) {
    return value;
  }
  ensure(lanes_of(value) == 1, "vectors of different widths meet");
  return append_pure(
      {.opcode = Opcode::splat, .type = {dtype_of(value), lanes}, .operands = {value}});
}

Value Builder::compose(std::span<const Value> lanes) {
  const int count = static_cast<int>(lanes.size());
  if (std::ranges::count(lanes, lanes[0]) == count) {
    return splat(lanes[0], count);
  }
  // Lanes that all come from one vector are a permutation of it.
  std::vector<int> selection;
  for (const Value lane : lanes) {
    const Instruction& instruction = kernel_[lane];
    if (instruction.opcode != Opcode::pick || instruction.operands.size() != 1 ||
        instruction.operands != kernel_[lanes[0]].operands) {
      return append_pure({.opcode = Opcode::compose,
                          .type = {dtype_of(lanes[0]), count},
                          .operands = {lanes.begin(), lanes.end()}});
    }
    selection.push_back(instruction.selection[0]);
  }
  return pick(kernel_[lanes[0]].operands, std::move(selection));
}

Value Builder::pick(std::vector<Value> sources, std::vector<int> selection) {
  const Type source = type_of(sources[0]);
  const int lanes = static_cast<int>(selection.size());
  if (lanes == 1) {
    sources = {sources[selection[0] / source.lanes]};
    selection[0] %= source.lanes;
  }
  if (sources.size() == 1) {
    const Value scalar = unsplat(sources[0]);
    if (lanes_of(scalar) == 1) {
      return splat(scalar, lanes);
    }
    if (lanes == 1 && kernel_[sources[0]].opcode == Opcode::compose) {
      return kernel_[sources[0]].operands[selection[0]];
    }
    int next = 0;
    if (lanes == source.lanes &&
        std::ranges::all_of(selection, [&](int lane) { return lane == next++; })) {
      return sources[0];
    }
  }
  return append_pure({.opcode = Opcode::pick,
                      .type = {source.dtype, lanes},
                      .operands = std::move(sources),
                      .selection = std::move(selection)});
}

Value Builder::lane(Value value, int lane) {
  return lanes_of(value) == 1 ? value : pick({value}, {lane});
}

}  // namespace kiln::codegen
