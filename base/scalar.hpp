#pragma once

#include <cstdint>

#include "kiln/dtype.hpp"

namespace kiln {

/// One element of any dtype, bit for bit.
struct Scalar {
  DType dtype = f32;
  std::uint64_t bits = 0;  ///< As stored in memory, zero-extended.

  /// `value` cast to `dtype`, by the rules of `cast`.
  static Scalar from_double(DType dtype, double value);
  static Scalar from_integer(DType dtype, std::int64_t value);

  double to_double() const;
  std::int64_t to_integer() const;

  /// The meaning of a cast on every device. Floats round to nearest even, and anything reaches a
  /// small float by way of f32, as in PyTorch; overflow gives infinity, or NaN in f8e4m3. A float
  /// becomes an integer by truncating and saturating, NaN giving 0. Integers wrap. Non-zero is
  /// true.
  Scalar cast(DType to) const;

  friend bool operator==(const Scalar&, const Scalar&) = default;
};

}  // namespace kiln
