// One element of a dense array in host memory.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/dtype.hpp"
#include "base/scalar.hpp"

namespace kiln {

inline Scalar load_element(DType dtype, const void* array, std::int64_t index) {
  const auto* bytes = static_cast<const std::uint8_t*>(array);
  Scalar value = {.dtype = dtype};
  if (dtype == i4) {
    value.bits = (bytes[index / 2] >> (index % 2 * 4)) & 0xFU;
  } else {
    const int width = dtype_bytes(dtype);
    std::memcpy(&value.bits, bytes + (index * width), width);
  }
  return value;
}

inline void store_element(Scalar value, void* array, std::int64_t index) {
  auto* bytes = static_cast<std::uint8_t*>(array);
  if (value.dtype == i4) {
    const std::int64_t shift = index % 2 * 4;
    bytes[index / 2] = (bytes[index / 2] & ~(0xFU << shift)) | (value.bits << shift);
  } else {
    const int width = dtype_bytes(value.dtype);
    std::memcpy(bytes + (index * width), &value.bits, width);
  }
}

}  // namespace kiln
