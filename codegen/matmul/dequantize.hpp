// The operands that templates/dequantize.cuh unpacks.
#pragma once

#include <optional>

#include "codegen/matmul/hooks.hpp"
#include "codegen/schedule/point.hpp"

namespace kiln::codegen::matmul {

/// A vector of i4, eight to a u32 of `words`, that stands for `i4 * scale + offset` in 16 bits.
struct PackedWeights {
  Value words;
  Value scale;  ///< An f32 scalar that the 16 bits hold exactly, as is the offset.
  Value offset;
};

/// Emits the loads, if `step` is such a vector at `point` and the target computes in pairs.
std::optional<PackedWeights> load_packed_weights(KernelWriter& writer, Point& point, int step);

void define_dequantize(Definitions& definitions);

}  // namespace kiln::codegen::matmul
