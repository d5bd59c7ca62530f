// Between the values of program text and the types of the C++ API.
#pragma once

#include <vector>

#include "ir/text/operation.hpp"
#include "kiln/ops.hpp"

namespace kiln::ops {

using ir::text::Argument;
using ir::text::Value;

Value to_value(const Expr& x);

/// A tensor, a number, or a list of those, which is stacked. It carries no C++ line.
Operand operand_of(const Argument& argument);
/// The same, cast to `dtype` if that is given.
Operand converted(const Argument& argument, const Argument& dtype);
std::vector<Expr> arrays_of(const Argument& argument);
Dim dim_of(const Argument& argument);
Dims dims_of(const Argument& argument);
Axes axes_of(const Argument& argument);

}  // namespace kiln::ops
