#pragma once

#include "ir/domain.hpp"
#include "ir/windows.hpp"

namespace kiln::codegen {

/// The left operand of a convolution's matmul, as windows of a tensor in memory.
struct Image {
  /// The places in a position.
  enum Axis : std::uint8_t { number, y, x, group, channel };

  ir::Windows windows;
  ir::Indices position;  ///< A variable for each axis, or 0 if it has one element.
  ir::Index offset;      ///< Of that position, in the tensor that the operand loads.

  ir::Indices shape() const {
    return {windows.images, windows.axes[0].size, windows.axes[1].size, windows.groups,
            windows.channels};
  }

  ir::Index offset_at(const ir::Indices& place) const {
    return substitute(offset, position, place);
  }

  /// 0 for an axis of one element, and nothing for one that has no stride.
  std::optional<ir::Index> stride(Axis axis) const {
    const std::optional<ir::Index> found = stride_of(offset, position[axis]);
    return found && found->is_uniform() ? found : std::nullopt;
  }
};

}  // namespace kiln::codegen
