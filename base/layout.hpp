#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/limits.hpp"

namespace kiln {

/// The alignment in bytes that lets a kernel use its widest accesses.
inline constexpr int kVectorAlignment = 16;

/// The class of a tensor's strides and address: what a kernel bakes in about them.
struct Layout {
  /// An axis's stride is one of these, or, for a rule `k >= 0`, `shape[k] * strides[k]`.
  static constexpr std::int8_t kFree = -1;  ///< Any value, passed at run time.
  static constexpr std::int8_t kZero = -2;
  static constexpr std::int8_t kUnit = -3;

  bool dense = true;    ///< Row-major with no gaps; `rules` is then unused and all zero.
  bool aligned = true;  ///< The address is a multiple of kVectorAlignment, not just of an element.
  std::array<std::int8_t, kMaxRank> rules = {};

  /// The most specific class of a tensor. The stride of an axis of size 1 is ignored.
  static Layout of(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides,
                   const void* address);

  /// The class that admits any strides and address.
  static Layout any(int rank);

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace kiln
