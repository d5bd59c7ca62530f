// What the templates need when the left operand is the windows of an image.
#pragma once

#include <array>

#include "codegen/matmul/hooks.hpp"

namespace kiln::codegen::matmul {

/// The elements of the image, each of which several rows read.
double image_elements(const Problem& problem);

/// Whether the image has `dtype`, and each of its pixels is runs of 16 aligned bytes.
bool has_channels_in_runs(const Problem& problem, DType dtype);

/// Adds the launch that copies the image, as `dtype`, with its channels last. If they do not make
/// whole runs it pads them with zeros, and copies the filters to match.
void stage_image(Problem& problem, DType dtype);

/// The hook that finds an element of a tile's windows; see templates/tile.cuh. The tile starts at
/// `row` and `depth`.
Value window_finder(KernelWriter& writer, const Problem& problem, const ir::Indices& batch,
                    const ir::Index& row, const ir::Index& depth);

/// Hopper's copy engine loads boxes of a tensor, and gives zeros for what lies outside it. So there
/// the rows of a product go box by box. For each tap, a box of windows is a box of pixels.
class Boxes {
 public:
  /// Whether the engine can read the image so, in steps of that many channels, once it is staged.
  static bool suit(const Problem& problem, int step_depth);
  /// Whether it must be.
  static bool need_staging(const Problem& problem);

  /// The boxes of `rows` windows, a power of two, that overhang the result least.
  Boxes(const Problem& problem, int rows);
  /// The same for a result of `extents`: images, and windows down and across.
  Boxes(Image image, const std::array<std::int64_t, 3>& extents, int rows);

  /// The rows of all the boxes, and the same to choose a schedule for.
  ir::Index rows() const;
  std::int64_t estimated_rows() const { return estimated_rows_; }

  TensorMap map(int step_depth) const;

  /// Where in that map the copy for box `number` starts, at `depth`. A depth past the end is
  /// outside it.
  ir::Indices source(const ir::Index& number, const ir::Index& group, const ir::Index& depth) const;

  /// The image, and the window down and across, of row `row` of box `number`. Each may be past
  /// its end.
  ir::Indices window(const ir::Index& number, const ir::Index& row) const;

  /// The hook that gives `source`; see templates/hopper.cuh.
  Value source_hook(KernelWriter& writer, int step_depth) const;

  /// Turns the rows that a template counts into the product's.
  RowFinder row_finder(KernelWriter& writer) const;

 private:
  ir::Indices counts() const;

  Image image_;
  int size_;
  ir::Indices shape_;  ///< Images, and windows down and across.
  std::int64_t estimated_rows_ = 0;
};

}  // namespace kiln::codegen::matmul
