// A GPU thread has no vector registers, so a vector is printed as one scalar a lane. Narrow lanes
// stay in the 32-bit words they came in until an operation needs them, and moving lanes prints
// nothing.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/scalar.hpp"

namespace kiln::codegen::gpu {

inline constexpr int kWordBytes = 4;

struct Lane {
  /// A name, literal, call or cast: it needs no brackets, and its value never changes.
  std::string text;
  /// If not negative, `text` is a u32 that holds the lane's bits from this bit up.
  int shift = -1;

  bool packed() const { return shift >= 0; }
  friend bool operator==(const Lane&, const Lane&) = default;
};

using Lanes = std::vector<Lane>;

/// The lane's value as an expression of `dtype`.
std::string expression_of(const Lane& lane, DType dtype);

/// u32 expressions that hold `lanes` as memory would. Bits past the last lane are unspecified.
std::vector<std::string> pack(std::span<const Lane> lanes, DType dtype);

/// The first `count` lanes in `words`, which are fit to be a Lane's text.
Lanes unpack(std::span<const std::string> words, DType dtype, int count);

/// An expression with exactly the value's bits.
std::string literal_of(Scalar value);

}  // namespace kiln::codegen::gpu
