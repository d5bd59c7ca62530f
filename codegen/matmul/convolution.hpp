// What the templates need when the left operand is the windows of an image.
#pragma once

#include "codegen/matmul/hooks.hpp"

namespace kiln::codegen::matmul {

/// The elements of the image, each of which several rows read.
double image_elements(const Problem& problem);

/// Whether the image has `dtype`, and each of its pixels is runs of 16 aligned bytes.
bool has_channels_in_runs(const Problem& problem, DType dtype);

/// The windows once each pixel is whole runs of `dtype`, which may take padding with zeros. That
/// would leave a few channels mostly zeros, so their pixel has all of a window's taps across.
ir::Windows windows_in_runs(const Problem& problem, DType dtype);

/// Adds the launch that copies the image into that form, with its channels last, and another for
/// the filters if they must be padded to match.
void stage_image(Problem& problem, DType dtype);

/// The hook that finds an element of a tile's windows; see templates/tile.cuh. The tile starts at
/// `row` and `depth`.
Value window_finder(KernelWriter& writer, const Problem& problem, const ir::Indices& batch,
                    const ir::Index& row, const ir::Index& depth);

}  // namespace kiln::codegen::matmul
