#include "ops/text/conversions.hpp"

#include "ops/access.hpp"
#include "ops/number.hpp"

namespace kiln::ops {
namespace {

Expr expr_of(const Argument& argument) {
  const Value& value = argument.value();
  if (const auto* array = value.as<ir::text::Array>()) {
    return Access::wrap(array->node, array->number);
  }
  if (const auto* index = value.as<ir::Index>()) {
    return number(*index);
  }
  if (const auto* real = value.as<double>()) {
    return Operand(*real);
  }
  if (const auto* flag = value.as<bool>()) {
    return Operand(*flag);
  }
  if (value.as_collection() == nullptr) {
    argument.refuse("a tensor or a number");
  }
  return stack(argument.each(expr_of), 0, {});
}

}  // namespace

Value to_value(const Expr& x) {
  if (const std::optional<ir::Index> index = as_index(x)) {
    return *index;
  }
  if (const std::optional<Scalar> known = as_scalar(x)) {
    if (known->dtype == f64) {
      return known->to_double();
    }
    if (known->dtype == boolean) {
      return known->bits != 0;
    }
  }
  return ir::text::Array{Access::node(x), Access::number(x)};
}

Operand operand_of(const Argument& argument) {
  return {expr_of(argument), Operand::Location()};
}

Operand converted(const Argument& argument, const Argument& dtype) {
  const Operand x = operand_of(argument);
  return dtype.given() ? Operand(astype(x, dtype.dtype()), Operand::Location()) : x;
}

std::vector<Expr> arrays_of(const Argument& argument) {
  if (argument.value().as_collection() == nullptr) {
    argument.refuse("a list or tuple of tensors");
  }
  return argument.each(expr_of);
}

Dim dim_of(const Argument& argument) {
  return Access::dim(argument.index());
}

Dims dims_of(const Argument& argument) {
  const std::vector<Dim> sizes = argument.each(dim_of);
  return {sizes.begin(), sizes.end()};
}

Axes axes_of(const Argument& argument) {
  return argument.given() ? Axes(argument.each(&Argument::axis)) : Axes();
}

}  // namespace kiln::ops
