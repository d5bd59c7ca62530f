#include "codegen/kernel/element.hpp"

#include <numbers>

#include "base/dtype.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;
using enum ir::ElementOp;

Value is_negative(Builder& b, Value value) {
  return b.with_integer(less, value, 0);
}

// Whether a truncated quotient is one too large, and its remainder of the wrong sign.
Value needs_flooring(Builder& b, Value remainder, Value divisor) {
  return b.both(b.with_integer(not_equal, remainder, 0),
                b.element(not_equal, {is_negative(b, remainder), is_negative(b, divisor)}));
}

Value divide_integers(Builder& b, ElementOp op, Value x, Value y) {
  const DType dtype = b.dtype_of(x);
  const bool is_signed = is_signed_integer(dtype);
  const Value zero = b.integer(dtype, 0);
  const Value one = b.integer(dtype, 1);
  const Value by_zero = b.equal(y, zero);
  const Value by_minus_one = is_signed ? b.with_integer(equal, y, -1) : b.integer(boolean, 0);
  // Dividing by 1 instead can't trap, and already gives the right remainder.
  const Value divisor = b.where(b.element(bit_or, {by_zero, by_minus_one}), one, y);
  const Value remainder = b.element(fmod, {x, divisor});
  const Value too_large = is_signed ? needs_flooring(b, remainder, divisor) : b.integer(boolean, 0);
  if (op != floor_divide) {
    return op == fmod ? remainder : b.where(too_large, b.add(remainder, divisor), remainder);
  }
  const Value quotient = b.subtract(b.element(divide, {x, divisor}), b.cast(too_large, dtype));
  return b.where(by_zero, zero, b.where(by_minus_one, b.subtract(zero, x), quotient));
}

Value zero_with_sign_of(Builder& b, Value value) {
  const DType dtype = b.dtype_of(value);
  const Value sign_bit = b.bitcast(b.real(dtype, -0.0), unsigned_of(dtype));
  return b.bitcast(b.element(bit_and, {b.bitcast(value, unsigned_of(dtype)), sign_bit}), dtype);
}

// Built on fmod, which is exact, so that `x // y` and `x % y` agree as they do in Python.
Value divide_floats(Builder& b, ElementOp op, Value x, Value y) {
  const Value remainder = b.element(fmod, {x, y});
  const Value too_large = needs_flooring(b, remainder, y);
  if (op == mod) {
    return b.where(b.with_real(equal, remainder, 0), zero_with_sign_of(b, y),
                   b.where(too_large, b.add(remainder, y), remainder));
  }
  const Value plain = b.element(divide, {x, y});
  Value quotient = b.element(divide, {b.subtract(x, remainder), y});
  quotient = b.where(too_large, b.with_real(subtract, quotient, 1), quotient);
  Value whole = b.element(floor, {quotient});
  const Value fell_short = b.less(b.real(b.dtype_of(x), 0.5), b.subtract(quotient, whole));
  whole = b.where(fell_short, b.with_real(add, whole, 1), whole);
  whole = b.where(b.with_real(equal, quotient, 0), zero_with_sign_of(b, plain), whole);
  return b.where(b.with_real(equal, y, 0), plain, whole);
}

Value integer_power(Builder& b, Value base, Value exponent) {
  const DType dtype = b.dtype_of(base);
  const int lanes = std::max(b.lanes_of(base), b.lanes_of(exponent));
  const Value one = b.integer(dtype, 1);
  const Value result = b.variable(b.splat(one, lanes));
  const Value square = b.variable(base);
  b.loop(b.integer(i32, 0), b.integer(i32, dtype_bits(dtype)), b.integer(i32, 1), [&](Value bit) {
    const Value shifted = b.element(shift_right, {exponent, b.cast(bit, dtype)});
    const Value is_set = b.equal(b.element(bit_and, {shifted, one}), one);
    const Value factor = b.read(square);
    b.assign(result, b.multiply(b.read(result), b.where(is_set, factor, one)));
    b.assign(square, b.multiply(factor, factor));
  });
  if (!is_signed_integer(dtype)) {
    return b.read(result);
  }
  const Value vanishes =
      b.both(is_negative(b, exponent), b.element(not_equal, {b.element(abs, {base}), one}));
  return b.where(vanishes, b.integer(dtype, 0), b.read(result));
}

Value shift(Builder& b, ElementOp op, Value value, Value count) {
  const DType dtype = b.dtype_of(value);
  const int width = dtype_bits(dtype);
  const Value within = b.with_integer(less, b.bitcast(count, unsigned_of(dtype)), width);
  const Value shifted = b.element(op, {value, b.where(within, count, b.integer(dtype, width - 1))});
  if (op == shift_right && is_signed_integer(dtype)) {
    return shifted;
  }
  return b.where(within, shifted, b.integer(dtype, 0));
}

Value approximate(Builder& b, ElementOp op, const std::vector<Value>& x) {
  switch (op) {
    case divide:
      return b.multiply(x[0], b.element(fast_reciprocal, {x[1]}));
    case exp:
      return b.element(fast_exp2, {b.with_real(multiply, x[0], std::numbers::log2e)});
    case exp2:
      return b.element(fast_exp2, x);
    default:
      return b.element(op, x);
  }
}

Value compute(Builder& b, ElementOp op, std::vector<Value> x, bool fast_math) {
  const DType dtype = b.dtype_of(x[0]);
  if (is_integer(dtype)) {
    if (op == floor_divide || op == mod || op == fmod) {
      return divide_integers(b, op, x[0], x[1]);
    }
    if (op == shift_left || op == shift_right) {
      return shift(b, op, x[0], x[1]);
    }
    if (op == power) {
      return integer_power(b, x[0], x[1]);
    }
  } else if (op == floor_divide || op == mod) {
    return divide_floats(b, op, x[0], x[1]);
  }
  return fast_math && dtype == f32 ? approximate(b, op, x) : b.element(op, std::move(x));
}

}  // namespace

Value emit_element(Builder& builder, ElementOp op, std::span<const Value> operands, DType from,
                   DType to, bool fast_math) {
  if (op == cast) {
    return emit_cast(builder, operands[0], from, to);
  }
  if (op == bitcast) {
    return builder.bitcast(operands[0], carrier_of(to));
  }
  if (op == where) {
    return builder.where(operands[0], operands[1], operands[2]);
  }
  const DType working = is_small_float(from) ? f32 : from;
  std::vector<Value> widened;
  for (const Value operand : operands) {
    widened.push_back(emit_cast(builder, operand, from, working));
  }
  const Value result = compute(builder, op, std::move(widened), fast_math);
  return is_comparison(op) ? result : emit_cast(builder, result, working, to);
}

}  // namespace kiln::codegen
