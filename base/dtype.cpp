#include "base/dtype.hpp"

#include <array>

#include "base/arithmetic.hpp"

namespace kiln {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bits;
};

constexpr std::array<DTypeInfo, kDTypeCount> kDTypes = {{
    {"bool", 8},
    {"i8", 8},
    {"i16", 16},
    {"i32", 32},
    {"i64", 64},
    {"u8", 8},
    {"u16", 16},
    {"u32", 32},
    {"u64", 64},
    {"f16", 16},
    {"bf16", 16},
    {"f32", 32},
    {"f64", 64},
    {"f8e4m3", 8},
    {"f8e5m2", 8},
    {"i4", 4},
}};

const DTypeInfo& info_of(DType dtype) {
  const int number = static_cast<int>(dtype);
  if (number >= kDTypeCount) {
    fail(ErrorKind::dtype, "{} is not the number of a dtype", number);
  }
  return kDTypes[number];
}

}  // namespace

std::string_view dtype_name(DType dtype) {
  return info_of(dtype).name;
}

int dtype_bits(DType dtype) {
  return info_of(dtype).bits;
}

int dtype_bytes(DType dtype) {
  return (dtype_bits(dtype) + 7) / 8;
}

std::int64_t storage_bytes(DType dtype, std::int64_t count) {
  return dtype == i4 ? ceil_div(count, 2) : checked_multiply(count, dtype_bytes(dtype));
}

DType unsigned_of(DType dtype) {
  switch (dtype_bytes(dtype)) {
    case 1:
      return u8;
    case 2:
      return u16;
    case 4:
      return u32;
    default:
      return u64;
  }
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (int number = 0; number < kDTypeCount; ++number) {
    if (kDTypes[number].name == name) {
      return static_cast<DType>(number);
    }
  }
  return std::nullopt;
}

}  // namespace kiln
