// Iteration spaces, and how a position in a node maps to positions in its operands.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.hpp"

namespace kiln::ir {

/// One loop of a kernel's iteration space.
struct Axis {
  Index variable;
  Index extent;
};

using Axes = std::vector<Axis>;

Indices variables_of(const Axes& axes);
Indices extents_of(const Axes& axes);
Index size_of(const Axes& axes);
Axes joined(Axes first, const Axes& second);

/// The row-major offset of the current point.
Index offset_in(const Axes& axes);

bool depends_on(std::span<const Index> position, const Axis& axis);

/// Appends an axis for each size that is not 1, and returns the position that they make.
Indices add_axes(Axes& axes, std::span<const Index> shape);

/// An axis cut in two: its variable is now `value`.
struct AxisSplit {
  Index variable;
  Index value;
};

/// Cuts axis `number` into an outer one and an inner one of extent `inner`, which must divide it.
AxisSplit split_axis(Axes& axes, std::size_t number, const Index& inner);

/// If `index` divides one of `axes` by a factor of its extent, cuts it there, which removes the
/// division.
std::optional<AxisSplit> split_at_division(Axes& axes, const Index& index);

/// Where a view reads its operand.
Indices position_under_view(const Node& view, const Indices& position);

/// Where an anchor reads its operand `number`, as `columns` run over the axes that it combines.
Indices position_under_anchor(const Node& anchor, int number, Indices position,
                              const Axes& columns);

/// The sizes of the axes that a Reduce combines.
Indices reduced_shape(const Node& reduce);

/// Where a Concat reads `piece`, which starts at `start`.
Indices position_in_piece(const Node& piece, int axis, const Index& start, Indices position);

/// Whether `node` shapes its kernel: a MatMul, an Attention, or a Reduce or Scan over more than one
/// element.
bool is_anchor(const Node& node);

}  // namespace kiln::ir
