// The wrapper of wgmma, which names each of its sums and so can't be written once for all widths.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/dtype.hpp"

namespace kiln::codegen::matmul {

enum class WgmmaLeft : std::uint8_t { along_depth, along_lines, registers };

/// The source of `name(sums, left, right, adds)`, for 64 rows, `columns` and 32 bytes of depth.
/// An operand is a descriptor of shared memory, or else a pointer to four words.
std::string wgmma_wrapper(std::string_view name, DType dtype, int columns, WgmmaLeft left,
                          bool right_along_depth);

}  // namespace kiln::codegen::matmul
