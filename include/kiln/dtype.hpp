#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/export.h"

namespace kiln {

/// Element types. The values are stable: the C API and stored plans use them.
enum class DType : std::uint8_t {
  boolean,  ///< One byte, 0 or 1.
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  f8e4m3,  ///< Finite only, with one NaN of each sign; the largest value is 448.
  f8e5m2,
  i4,  ///< Signed, two a byte, low half first. For storage: cast it to compute.
};
using enum DType;

/// The dtype as program text spells it, such as "bf16" or "bool".
KILN_API std::string_view dtype_name(DType dtype);

/// The bits that one element takes in memory.
KILN_API int dtype_bits(DType dtype);

}  // namespace kiln
