// The primitives, as operations build them: axes count from 0, and no dtype is promoted.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "ir/graph.hpp"
#include "kiln/expr.hpp"

namespace kiln::ops {

/// Any node. This refuses a shape that is negative or over a limit.
Expr make(ir::Op op, DType dtype, ir::Indices shape, const std::vector<Expr>& operands = {});

/// How many nodes `make` has made on this thread.
std::int64_t nodes_made();

/// Refuses a formula so large that working with it would take unbounded time or stack.
void check_formula(const ir::Index& formula);

Expr constant(Scalar value);
Expr iota(const ir::Index& size);

/// The result is never a number, and a number is rounded only once.
Expr cast(const Expr& x, DType dtype);

/// The operands are broadcast. Apart from the condition of `where`, they have one dtype.
Expr elementwise(ir::ElementOp op, std::vector<Expr> operands);

Expr reshaped(const Expr& x, ir::Indices shape);
Expr flattened(const Expr& x);

/// `count` elements along `axis`, from `start` on.
Expr sliced(const Expr& x, int axis, const ir::Index& start, const ir::Index& count,
            std::int64_t step = 1);

/// `x` broadcast to `shape`.
Expr stretched(const Expr& x, const ir::Indices& shape);

/// `x`, with its sizes spelled as in `shape`. No axis may need stretching.
Expr matched(const Expr& x, const ir::Indices& shape);

/// `axes` stay, with size 1.
Expr reduced(ir::ReduceOp op, const Expr& x, std::vector<int> axes);

/// The mean over `axes`, which stay, of f32 or f64.
Expr averaged(const Expr& x, const std::vector<int>& axes, double ddof = 0);

/// `x` between `before` and `after` copies of the rank-0 `fill`.
Expr padded(const Expr& x, int axis, const ir::Index& before, const ir::Index& after,
            const Expr& fill);

}  // namespace kiln::ops
