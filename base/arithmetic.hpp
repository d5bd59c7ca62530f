// Integer arithmetic on sizes and offsets.
#pragma once

#include <cstdint>

#include "base/error.hpp"

namespace kiln {

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail(ErrorKind::shape, "a size is too large: {} + {} overflows 64 bits", a, b);
  }
  return sum;
}

inline std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(ErrorKind::shape, "a size is too large: {} * {} overflows 64 bits", a, b);
  }
  return product;
}

/// Python's `a // b`, but 0 when `b` is 0, and wrapping.
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) {
  if (b == 0) {
    return 0;
  }
  if (b == -1) {
    return static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(a));
  }
  return a / b - ((a % b != 0 && (a < 0) != (b < 0)) ? 1 : 0);
}

/// Python's `a % b`, but 0 when `b` is 0.
constexpr std::int64_t floor_mod(std::int64_t a, std::int64_t b) {
  if (b == 0 || b == -1) {
    return 0;
  }
  const std::int64_t rest = a % b;
  return (rest != 0 && (rest < 0) != (b < 0)) ? rest + b : rest;
}

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return floor_div(a, b) + (floor_mod(a, b) != 0 ? 1 : 0);
}

constexpr std::int64_t round_up(std::int64_t a, std::int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace kiln
