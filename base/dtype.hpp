#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/dtype.hpp"

namespace kiln {

inline constexpr int kDTypeCount = static_cast<int>(i4) + 1;

constexpr bool is_float(DType dtype) {
  return dtype >= f16 && dtype <= f8e5m2;
}

/// A float that is stored narrow and computed in f32.
constexpr bool is_small_float(DType dtype) {
  return is_float(dtype) && dtype != f32 && dtype != f64;
}

constexpr bool is_signed_integer(DType dtype) {
  return (dtype >= i8 && dtype <= i64) || dtype == i4;
}

constexpr bool is_unsigned_integer(DType dtype) {
  return dtype >= u8 && dtype <= u64;
}

/// False for bool.
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

/// The bytes of one element, rounded up: 1 for i4.
int dtype_bytes(DType dtype);

/// The bytes of `count` dense elements. Throws if that overflows.
std::int64_t storage_bytes(DType dtype, std::int64_t count);

/// The unsigned integer of the same width.
DType unsigned_of(DType dtype);

std::optional<DType> parse_dtype(std::string_view name);

}  // namespace kiln
