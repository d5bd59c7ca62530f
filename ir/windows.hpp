// A convolution is a MatMul whose left operand is a view: a row for each window of a padded image.
// This makes that view and knows it again, so that a kernel can read the image in its place.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "ir/graph.hpp"

namespace kiln::ir {

/// Along the height or the width, tap `t` of window `w` reads `w * step + t * dilation - before`.
/// Outside `[0, size)` that is 0.
struct WindowAxis {
  Index size;
  Index before;
  Index windows;
  Index taps;
  std::int64_t step = 1;
  std::int64_t dilation = 1;

  Index place(const Index& window, const Index& tap) const {
    return window * step + tap * dilation - before;
  }
  bool is_padded() const;
};

/// Of `[images, groups * channels, height, width]`. As matrices, one for each group, the rows run
/// over the images and their windows, and the columns over the taps and then the channels.
struct Windows {
  Index images;
  Index groups;
  Index channels;  ///< Of one group.
  std::array<WindowAxis, 2> axes;

  Indices row_shape() const { return {images, axes[0].windows, axes[1].windows}; }
  Indices depth_shape() const { return {axes[0].taps, axes[1].taps, channels}; }
};

/// The axes of `[images, groups, channels, windows, windows, taps, taps]` in the matrices' order.
inline constexpr std::array kWindowsAsMatrices = {1, 0, 3, 4, 5, 6, 2};

struct WindowedImage {
  const Node* image;
  Windows windows;
};

/// What `matrices` views, if it is such a view. It looks only into nodes that are `visible`.
std::optional<WindowedImage> windowed_image(
    const Node& matrices,
    const std::function<bool(const Node&)>& visible = [](const Node&) { return true; });

}  // namespace kiln::ir
