// Shapes whose sizes are all known.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "kiln/dtype.hpp"

namespace kiln {

/// Throws if it overflows.
std::int64_t element_count(std::span<const std::int64_t> shape);

/// "bf16[8, 4096]".
std::string type_text(DType dtype, std::span<const std::int64_t> shape);

}  // namespace kiln
