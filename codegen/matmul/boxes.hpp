// How Hopper's copy engine reads a convolution's operands.
#pragma once

#include <array>
#include <cstdint>

#include "codegen/matmul/hooks.hpp"

namespace kiln::codegen::matmul {

/// The engine loads boxes of a tensor, and gives zeros for what lies outside it. So the rows of the
/// product go box by box. For each tap, a box of windows is a box of pixels.
///
/// A step of the depth has some channels of one tap, and successive steps go down the taps. A box
/// with a halo has the pixels for all of those at once, so that each is loaded far fewer times.
class Boxes {
 public:
  /// With a halo, a box is a square of this many windows a side. Each of its rows of pixels is then
  /// one of the groups of lines in which the tensor cores read a tile.
  static constexpr int kSide = 8;

  /// Whether the engine can read the image so, once it is staged.
  static bool suit(const Problem& problem);
  /// Whether it must be.
  static bool need_staging(const Problem& problem);
  /// Whether a halo can be had, and saves loads.
  static bool suit_halo(const Problem& problem);

  /// The boxes of `rows` windows, a power of two, that overhang the result least.
  Boxes(const Problem& problem, int rows, bool has_halo);
  /// The same for a result of `extents`: images, and windows down and across.
  Boxes(ir::Windows windows, const std::array<std::int64_t, 3>& extents, int rows, bool has_halo,
        int step_depth);

  /// The rows of all the boxes, and the same to choose a schedule for.
  ir::Index rows() const;
  std::int64_t estimated_rows() const { return estimated_rows_; }

  ir::Index steps() const;
  /// How many of them one load of a box serves.
  int steps_served() const;
  /// The pixels that it has.
  int pixels() const;
  /// How many of those lie between one group of 8 windows and the next, and between taps.
  int group_pitch() const;
  int tap_pitch() const;

  TensorMap map(const Image& image) const;

  /// Where in that map the copy for box `number` starts at `step`, and then the filters' channel
  /// and tap. A step past the end is outside both.
  ir::Indices source(const ir::Index& number, const ir::Index& group, const ir::Index& step) const;

  /// The image, and the window down and across, of row `row` of box `number`. Each may be past
  /// its end.
  ir::Indices window(const ir::Index& number, const ir::Index& row) const;

  /// The hook that gives `source`; see templates/hopper.cuh.
  Value source_hook(KernelWriter& writer) const;

  /// Turns the rows that a template counts into the product's.
  RowFinder row_finder(KernelWriter& writer) const;

 private:
  ir::Indices counts() const;
  ir::Indices step_shape() const;

  ir::Windows windows_;
  int size_;
  bool has_halo_;
  int step_depth_;
  ir::Indices shape_;  ///< Images, and windows down and across.
  std::int64_t estimated_rows_ = 0;
};

}  // namespace kiln::codegen::matmul
