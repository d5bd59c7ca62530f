// Casts between every pair of dtypes, from the few that the kernel IR has.
#include <bit>
#include <cmath>

#include "base/dtype.hpp"
#include "codegen/kernel/element.hpp"

namespace kiln::codegen {
namespace {

using enum ir::ElementOp;

// Both fp8 formats are f16 with fewer bits: e5m2 exactly, and e4m3 once its bias is made up for.
Value decode_fp8(Builder& b, Value bits, DType from) {
  const Value wide = b.cast(bits, u16);
  if (from == f8e5m2) {
    return b.cast(b.bitcast(b.with_integer(shift_left, wide, 8), f16), f32);
  }
  const Value magnitude = b.with_integer(bit_and, wide, 0x7F);
  const Value sign = b.with_integer(shift_left, b.with_integer(bit_and, wide, 0x80), 8);
  const Value half = b.element(bit_or, {sign, b.with_integer(shift_left, magnitude, 7)});
  const Value value = b.with_real(multiply, b.cast(b.bitcast(half, f16), f32), 256);
  return b.where(b.with_integer(equal, magnitude, 0x7F), b.real(f32, NAN), value);
}

Value encode_fp8(Builder& b, Value value, DType to) {
  const int fraction_bits = to == f8e4m3 ? 3 : 2;
  const int bias = to == f8e4m3 ? 7 : 15;
  const int overflow_code = to == f8e4m3 ? 0x7F : 0x7C;
  const int dropped_bits = 23 - fraction_bits;
  const Value bits = b.bitcast(value, u32);
  const Value magnitude = b.with_integer(bit_and, bits, 0x7FFFFFFF);

  const Value odd =
      b.with_integer(bit_and, b.with_integer(shift_right, magnitude, dropped_bits), 1);
  const Value nudged = b.add(b.with_integer(add, magnitude, (1 << (dropped_bits - 1)) - 1), odd);
  const Value rebiased = b.with_integer(subtract, b.with_integer(shift_right, nudged, dropped_bits),
                                        (127 - bias) << fraction_bits);
  const Value normal = b.with_integer(minimum, rebiased, overflow_code);

  // Adding a float whose last place is the smallest denormal makes the hardware do the rounding.
  const float anchor = std::ldexp(1.0F, dropped_bits + 1 - bias);
  const Value anchored = b.bitcast(b.with_real(add, b.bitcast(magnitude, f32), anchor), u32);
  const Value denormal = b.with_integer(subtract, anchored, std::bit_cast<std::uint32_t>(anchor));

  const Value finite =
      b.where(b.with_integer(less, magnitude, (128 - bias) << 23), denormal, normal);
  const Value code =
      b.where(b.with_integer(less_equal, magnitude, 0x7F800000), finite, b.integer(u32, 0x7F));
  const Value sign = b.with_integer(bit_and, b.with_integer(shift_right, bits, 24), 0x80);
  return b.cast(b.element(bit_or, {code, sign}), u8);
}

Value saturate_to_integer(Builder& b, Value value, DType to) {
  const int value_bits = dtype_bits(to) - (is_signed_integer(to) ? 1 : 0);
  const auto largest = static_cast<std::int64_t>(~std::uint64_t{0} >> (64 - value_bits));
  const std::int64_t smallest = is_signed_integer(to) ? ~largest : 0;
  const Value low = b.real(b.dtype_of(value), static_cast<double>(smallest));
  const Value high = b.real(b.dtype_of(value), std::ldexp(1.0, value_bits));
  const DType carrier = carrier_of(to);

  const Value inside = b.both(b.less(low, value), b.less(value, high));
  Value result = b.cast(b.where(inside, value, b.real(b.dtype_of(value), 0)), carrier);
  result = b.where(b.element(less_equal, {high, value}), b.integer(carrier, largest), result);
  return b.where(b.element(less_equal, {value, low}), b.integer(carrier, smallest), result);
}

}  // namespace

DType carrier_of(DType dtype) {
  if (dtype == f8e4m3 || dtype == f8e5m2) {
    return u8;
  }
  return dtype == i4 ? i8 : dtype;
}

Value emit_cast(Builder& builder, Value value, DType from, DType to) {
  if (from == to) {
    return value;
  }
  if (is_small_float(from)) {
    value = from == carrier_of(from) ? builder.cast(value, f32) : decode_fp8(builder, value, from);
    from = f32;
  }
  if (is_small_float(to)) {
    value = builder.cast(value, f32);
    return to == carrier_of(to) ? builder.cast(value, to) : encode_fp8(builder, value, to);
  }
  if (to == boolean) {
    return builder.with_integer(not_equal, value, 0);
  }
  if (is_float(from) && is_integer(to)) {
    return saturate_to_integer(builder, value, to);
  }
  value = builder.cast(value, carrier_of(to));
  if (to == i4) {
    return builder.with_integer(shift_right, builder.with_integer(shift_left, value, 4), 4);
  }
  return value;
}

}  // namespace kiln::codegen
