#include "base/scalar.hpp"

#include <bit>
#include <cmath>

#include "base/dtype.hpp"
#include "base/small_float.hpp"

namespace kiln {
namespace {

std::uint64_t all_ones(DType dtype) {
  return ~std::uint64_t{0} >> (64 - dtype_bits(dtype));
}

std::uint64_t saturate(DType dtype, double value) {
  if (std::isnan(value)) {
    return 0;
  }
  const bool is_signed = is_signed_integer(dtype);
  const std::uint64_t largest = all_ones(dtype) >> (is_signed ? 1 : 0);
  // At 64 bits `largest` rounds up to the first double that does not fit, which serves as well.
  const auto limit = static_cast<double>(largest);
  if (value >= limit) {
    return largest;
  }
  if (value >= 0) {
    return static_cast<std::uint64_t>(value);
  }
  if (!is_signed) {
    return 0;
  }
  if (value <= -limit - 1) {
    return largest + 1;
  }
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) & all_ones(dtype);
}

template <class Number>
Scalar to_float(DType dtype, Number value) {
  if (dtype == f64) {
    return {dtype, std::bit_cast<std::uint64_t>(static_cast<double>(value))};
  }
  const auto single = static_cast<float>(value);
  return {dtype,
          dtype == f32 ? std::bit_cast<std::uint32_t>(single) : SmallFloat(dtype).narrow(single)};
}

}  // namespace

Scalar Scalar::from_double(DType dtype, double value) {
  if (is_float(dtype)) {
    return to_float(dtype, value);
  }
  return {dtype, dtype == boolean ? std::uint64_t{value != 0} : saturate(dtype, value)};
}

Scalar Scalar::from_integer(DType dtype, std::int64_t value) {
  if (is_float(dtype)) {
    return to_float(dtype, value);
  }
  const auto bits = static_cast<std::uint64_t>(value);
  return {dtype, dtype == boolean ? std::uint64_t{value != 0} : bits & all_ones(dtype)};
}

double Scalar::to_double() const {
  if (dtype == f64) {
    return std::bit_cast<double>(bits);
  }
  if (is_float(dtype)) {
    const auto word = static_cast<std::uint32_t>(bits);
    return dtype == f32 ? std::bit_cast<float>(word) : SmallFloat(dtype).widen(word);
  }
  return dtype == u64 ? static_cast<double>(bits) : static_cast<double>(to_integer());
}

std::int64_t Scalar::to_integer() const {
  if (is_float(dtype)) {
    return static_cast<std::int64_t>(saturate(i64, to_double()));
  }
  const int spare = is_signed_integer(dtype) ? 64 - dtype_bits(dtype) : 0;
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

Scalar Scalar::cast(DType to) const {
  if (to == dtype) {
    return *this;
  }
  if (is_float(dtype)) {
    return from_double(to, to_double());
  }
  return dtype == u64 && is_float(to) ? to_float(to, bits) : from_integer(to, to_integer());
}

}  // namespace kiln
