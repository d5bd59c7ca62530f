#include "ops/number.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "ir/simplify.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"

namespace kiln::ops {
namespace {

using ir::ElementOp;
using ir::Index;

ir::NodePtr folded(ir::NodePtr node) {
  const auto is_constant = [](const ir::NodePtr& operand) { return operand->is<ir::Constant>(); };
  if (node->operands.empty() || !std::ranges::all_of(node->operands, is_constant)) {
    return node;
  }
  return ir::simplify({.outputs = {std::move(node)}}).outputs.front();
}

// Unlike a tensor's elements, numbers refuse to wrap.
std::int64_t checked_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) {
      result = checked_multiply(result, base);
    }
    if (exponent > 1) {
      base = checked_multiply(base, base);
    }
  }
  return result;
}

}  // namespace

Expr number(ir::NodePtr exact) {
  exact = folded(std::move(exact));
  const ir::NodePtr alone =
      exact->dtype == f64 ? Access::node(cast(Access::wrap(exact), f32)) : exact;
  return Access::wrap(alone, exact);
}

Expr number(const Index& value) {
  if (const std::optional<std::int64_t> known = value.constant()) {
    return number(Access::node(constant(Scalar::from_integer(i64, *known))));
  }
  check_formula(value);
  return number(Access::node(make(ir::DimValue{value}, i64, {})));
}

bool is_number(const Expr& x) {
  return Access::number(x) != nullptr;
}

std::optional<Index> as_index(const Expr& x) {
  if (!is_number(x) || x.dtype() != i64) {
    return std::nullopt;
  }
  if (const auto* dim = Access::number(x)->as<ir::DimValue>()) {
    return dim->value;
  }
  const std::optional<Scalar> value = as_scalar(x);
  return value ? std::optional<Index>(value->to_integer()) : std::nullopt;
}

std::optional<Scalar> as_scalar(const Expr& x) {
  const auto* known = is_number(x) ? Access::number(x)->as<ir::Constant>() : nullptr;
  return known != nullptr ? std::optional(known->value) : std::nullopt;
}

std::optional<double> as_double(const Expr& x) {
  const std::optional<Scalar> value = as_scalar(x);
  return value ? std::optional(value->to_double()) : std::nullopt;
}

std::optional<Index> apply_to_indices(ElementOp op, const Index& a, const Index& b) {
  const bool non_negative = ir::provably_non_negative(b);
  const bool divides = b.constant() ? *b.constant() != 0 : non_negative;
  const bool counts = b.constant() && non_negative;
  switch (op) {
    case ElementOp::add:
      return a + b;
    case ElementOp::subtract:
      return a - b;
    case ElementOp::multiply:
      return a * b;
    case ElementOp::minimum:
      return ir::min(a, b);
    case ElementOp::maximum:
      return ir::max(a, b);
    case ElementOp::floor_divide:
      return divides ? std::optional(ir::floor_div(a, b)) : std::nullopt;
    case ElementOp::mod:
      return divides ? std::optional(ir::floor_mod(a, b)) : std::nullopt;
    case ElementOp::shift_left:
      return counts ? std::optional(a * checked_power(2, b.offset())) : std::nullopt;
    case ElementOp::power:
      if (counts && a.constant()) {
        return checked_power(a.offset(), b.offset());
      }
      return b == 2 ? std::optional(a * a) : std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace kiln::ops
