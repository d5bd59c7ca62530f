// Axes and sizes as users give them.
#pragma once

#include <vector>

#include "ir/index.hpp"
#include "kiln/ops.hpp"

namespace kiln::ops {

const ir::Indices& shape_of(const Expr& x);

/// `axis` counted from 0.
int resolve_axis(int axis, int rank);

/// The same for several, in the order given. None may repeat.
std::vector<int> resolve_axes(const Axes& axes, int rank);

/// `shape` with another size along `axis`.
ir::Indices resized(ir::Indices shape, int axis, const ir::Index& size);

/// `shape` less `axes`.
ir::Indices without(const ir::Indices& shape, const std::vector<int>& axes);

/// A shape of `rank` that is `size` along `axis` and 1 elsewhere.
ir::Indices along(int axis, int rank, const ir::Index& size);

/// Whether two sizes are the same, or differ only in rounding and clamping, as `N // 2` and
/// `N - N // 2` do, so that each call has to compare them.
bool may_match(const ir::Index& a, const ir::Index& b);

ir::Indices broadcast_shapes(const ir::Indices& a, const ir::Indices& b);

/// Whether `size` is 1 unless it is 0, as that of `x[:1]` is. Such an axis broadcasts.
bool is_single(const ir::Index& size);

}  // namespace kiln::ops
