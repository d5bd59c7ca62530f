#pragma once

#include "ops/text/conversions.hpp"

namespace kiln::ops {

/// NumPy's `x[index]`: integers, slices, None, `...` and at most one tensor of positions.
Expr subscript(const Operand& x, const Argument& index);

}  // namespace kiln::ops
