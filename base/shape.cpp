#include "base/shape.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.hpp"

namespace kiln {

std::int64_t element_count(std::span<const std::int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0) {
    return 0;
  }
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    count = checked_multiply(count, size);
  }
  return count;
}

std::string type_text(DType dtype, std::span<const std::int64_t> shape) {
  return fmt::format("{}[{}]", dtype_name(dtype), fmt::join(shape, ", "));
}

}  // namespace kiln
