// Conversions between f32 and the floats that are stored narrow.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "kiln/dtype.hpp"

namespace kiln {

/// A binary format narrower than f32: a sign, an exponent and a fraction.
class SmallFloat {
 public:
  /// `dtype` must be f16, bf16, f8e4m3 or f8e5m2.
  explicit constexpr SmallFloat(DType dtype)
      : exponent_bits_(dtype == bf16 ? 8 : (dtype == f8e4m3 ? 4 : 5)),
        fraction_bits_((dtype == f16 || dtype == bf16 ? 15 : 7) - exponent_bits_),
        has_infinity_(dtype != f8e4m3) {}

  /// Exact.
  constexpr float widen(std::uint32_t bits) const {
    const float magnitude = widen_magnitude(bits & all_ones());
    return bits > all_ones() ? -magnitude : magnitude;
  }

  /// Rounds to nearest even. Overflow gives infinity, or NaN if the format has none.
  constexpr std::uint32_t narrow(float value) const {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t sign = (bits >> 31) << (exponent_bits_ + fraction_bits_);
    return sign | narrow_magnitude(bits & 0x7fff'ffff);
  }

 private:
  static constexpr int kWideFractionBits = 23;
  static constexpr int kWideBias = 127;
  static constexpr std::uint32_t kWideInfinity = 0x7f80'0000;

  constexpr std::uint32_t all_ones() const { return (1U << (exponent_bits_ + fraction_bits_)) - 1; }
  constexpr int dropped_bits() const { return kWideFractionBits - fraction_bits_; }

  /// What to add to an exponent field to get that of f32.
  constexpr std::uint32_t rebias() const { return kWideBias + 1 - (1U << (exponent_bits_ - 1)); }

  /// The lowest pattern that is not a finite number.
  constexpr std::uint32_t overflow() const {
    return has_infinity_ ? all_ones() >> fraction_bits_ << fraction_bits_ : all_ones();
  }

  /// The f32 whose last bit is worth one denormal step, so that adding to it rounds to such steps.
  constexpr std::uint32_t denormal_anchor() const {
    return (rebias() + 1 + dropped_bits()) << kWideFractionBits;
  }

  constexpr float widen_magnitude(std::uint32_t bits) const {
    if (bits >= overflow()) {
      return has_infinity_ && bits == overflow() ? std::numeric_limits<float>::infinity()
                                                 : std::numeric_limits<float>::quiet_NaN();
    }
    if (bits >> fraction_bits_ == 0) {
      return std::bit_cast<float>(denormal_anchor() + bits) -
             std::bit_cast<float>(denormal_anchor());
    }
    return std::bit_cast<float>((bits << dropped_bits()) + (rebias() << kWideFractionBits));
  }

  constexpr std::uint32_t narrow_magnitude(std::uint32_t bits) const {
    if (bits > kWideInfinity) {
      return overflow() | (1U << (fraction_bits_ - 1));
    }
    if (bits >> kWideFractionBits <= rebias()) {
      const float anchored = std::bit_cast<float>(bits) + std::bit_cast<float>(denormal_anchor());
      return std::bit_cast<std::uint32_t>(anchored) - denormal_anchor();
    }
    const std::uint32_t rebiased = bits - (rebias() << kWideFractionBits);
    const std::uint32_t odd = (rebiased >> dropped_bits()) & 1;
    const std::uint32_t under_half = (1U << (dropped_bits() - 1)) - 1;
    const std::uint32_t rounded = (rebiased + under_half + odd) >> dropped_bits();
    return rounded < overflow() ? rounded : overflow();
  }

  int exponent_bits_;
  int fraction_bits_;
  bool has_infinity_;
};

}  // namespace kiln
