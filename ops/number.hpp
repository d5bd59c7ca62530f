// Numbers: literals, dimensions, and whatever is computed from those alone. Like Python's, they
// keep 64 bits until they meet a tensor.
#pragma once

#include <optional>

#include "ir/graph.hpp"
#include "kiln/expr.hpp"

namespace kiln::ops {

/// The number that the rank-0 node `exact` computes. On its own, an f64 one counts as f32.
Expr number(ir::NodePtr exact);
Expr number(const ir::Index& value);

bool is_number(const Expr& x);

/// The formula of a number that is an integer function of the dimensions.
std::optional<ir::Index> as_index(const Expr& x);

/// The value of a number that is known while tracing.
std::optional<Scalar> as_scalar(const Expr& x);
std::optional<double> as_double(const Expr& x);

/// `a op b` in the index algebra, if it can express that.
std::optional<ir::Index> apply_to_indices(ir::ElementOp op, const ir::Index& a, const ir::Index& b);

}  // namespace kiln::ops
