// Elementwise operations of several operands.
#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"

namespace kiln {

using namespace ops;
using ir::ElementOp;

namespace {

constexpr int kMaxMultipliedPower = 4;

bool is_fractional(ElementOp op) {
  return op == ElementOp::divide || op == ElementOp::arctan2;
}

// On bool, PyTorch takes these for logic.
ElementOp as_logic(ElementOp op) {
  if (op == ElementOp::add || op == ElementOp::maximum) {
    return ElementOp::bit_or;
  }
  return op == ElementOp::multiply || op == ElementOp::minimum ? ElementOp::bit_and : op;
}

// Whether `x` is a number or a rank-0 value that a cast to `dtype` may change.
bool loses_bits(const Expr& x, DType dtype) {
  if (const std::optional<Scalar> value = as_scalar(x)) {
    return value->cast(dtype).to_double() != value->to_double();
  }
  return x.rank() == 0 && x.dtype() != dtype && x.dtype() != boolean;
}

// PyTorch's CUDA kernels for these hold a scalar operand in f32, not in the tensor's dtype.
bool keeps_scalar_in_f32(ElementOp op) {
  using enum ElementOp;
  return op == add || op == subtract || op == multiply || op == divide || op == floor_divide ||
         op == power;
}

Expr on_numbers(ElementOp op, const Expr& a, const Expr& b) {
  const std::optional<ir::Index> left = as_index(a);
  const std::optional<ir::Index> right = as_index(b);
  if (left && right) {
    if (const std::optional<ir::Index> result = apply_to_indices(op, *left, *right)) {
      return number(*result);
    }
  }
  const bool inverts = op == ElementOp::power && as_double(b).value_or(0) < 0;
  DType dtype = f64;
  if (!is_fractional(op) && !inverts && !is_float(a.dtype()) && !is_float(b.dtype())) {
    const bool is_logic = a.dtype() == boolean && b.dtype() == boolean && ir::accepts(op, boolean);
    dtype = is_logic ? boolean : promote(promote(a.dtype(), b.dtype()), i64);
  }
  return number(Access::node(elementwise(op, {cast(a, dtype), cast(b, dtype)})));
}

Expr binary(ElementOp op, const Operand& a, const Operand& b) {
  const Call call(ir::name_of(op), a, b);
  if (is_number(a) && is_number(b)) {
    return on_numbers(op, a, b);
  }
  const auto in = [&](DType dtype) { return elementwise(op, {cast(a, dtype), cast(b, dtype)}); };
  const DType common = common_dtype({a, b});
  const DType dtype = is_fractional(op) ? float_dtype(common) : common;
  if (dtype == boolean) {
    op = as_logic(op);
    return in(ir::is_comparison(op) && !ir::accepts(op, boolean) ? u8 : boolean);
  }
  if (loses_bits(a, dtype) || loses_bits(b, dtype)) {
    if (is_small_float(dtype) && keeps_scalar_in_f32(op)) {
      const auto operand = [&](const Expr& x) {
        return cast(x.rank() == 0 ? x : cast(x, dtype), f32);
      };
      return cast(elementwise(op, {operand(a), operand(b)}), dtype);
    }
    // `x < 300` holds for every u8; it would not if 300 wrapped.
    if (ir::is_comparison(op) && is_integer(dtype) && dtype != u64) {
      return in(i64);
    }
  }
  return in(dtype);
}

Expr multiplied_power(const Expr& x, int exponent) {
  if (exponent == 1) {
    return x;
  }
  const Expr half = multiplied_power(x, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * x;
}

}  // namespace

Expr operator+(const Operand& a, const Operand& b) {
  return binary(ElementOp::add, a, b);
}

Expr operator-(const Operand& a, const Operand& b) {
  return binary(ElementOp::subtract, a, b);
}

Expr operator*(const Operand& a, const Operand& b) {
  return binary(ElementOp::multiply, a, b);
}

Expr operator/(const Operand& a, const Operand& b) {
  return binary(ElementOp::divide, a, b);
}

Expr operator%(const Operand& a, const Operand& b) {
  return binary(ElementOp::mod, a, b);
}

Expr operator&(const Operand& a, const Operand& b) {
  return binary(ElementOp::bit_and, a, b);
}

Expr operator|(const Operand& a, const Operand& b) {
  return binary(ElementOp::bit_or, a, b);
}

Expr operator^(const Operand& a, const Operand& b) {
  return binary(ElementOp::bit_xor, a, b);
}

Expr operator<<(const Operand& a, const Operand& b) {
  return binary(ElementOp::shift_left, a, b);
}

Expr operator>>(const Operand& a, const Operand& b) {
  return binary(ElementOp::shift_right, a, b);
}

Expr operator==(const Operand& a, const Operand& b) {
  return binary(ElementOp::equal, a, b);
}

Expr operator!=(const Operand& a, const Operand& b) {
  return binary(ElementOp::not_equal, a, b);
}

Expr operator<(const Operand& a, const Operand& b) {
  return binary(ElementOp::less, a, b);
}

Expr operator<=(const Operand& a, const Operand& b) {
  return binary(ElementOp::less_equal, a, b);
}

Expr floor_divide(const Operand& a, const Operand& b) {
  return binary(ElementOp::floor_divide, a, b);
}

Expr fmod(const Operand& a, const Operand& b) {
  return binary(ElementOp::fmod, a, b);
}

Expr arctan2(const Operand& a, const Operand& b) {
  return binary(ElementOp::arctan2, a, b);
}

Expr maximum(const Operand& a, const Operand& b) {
  return binary(ElementOp::maximum, a, b);
}

Expr minimum(const Operand& a, const Operand& b) {
  return binary(ElementOp::minimum, a, b);
}

Expr operator>(const Operand& a, const Operand& b) {
  const Call call("greater", a, b);
  return b < a;
}

Expr operator>=(const Operand& a, const Operand& b) {
  const Call call("greater_equal", a, b);
  return b <= a;
}

Expr power(const Operand& a, const Operand& b) {
  const Call call("power", a, b);
  const std::optional<double> exponent = is_number(a) ? std::nullopt : as_double(b);
  if (!exponent || a.dtype() == boolean) {
    return binary(ElementOp::power, a, b);
  }
  const DType dtype = common_dtype({a, b});
  for (int small = 1; small <= kMaxMultipliedPower; ++small) {
    if (*exponent == small) {
      return cast(multiplied_power(cast(a, working_dtype(dtype)), small), dtype);
    }
  }
  // NumPy and PyTorch do the same, though these differ from `pow` at -0.0 and -inf.
  if (*exponent == 0.5) {
    return sqrt(a);
  }
  if (*exponent == -0.5) {
    return rsqrt(a);
  }
  return *exponent == -1 && is_float(dtype) ? reciprocal(a) : binary(ElementOp::power, a, b);
}

Expr clip(const Operand& x, const OptionalOperand& min, const OptionalOperand& max) {
  const Call call("clip", x, min, max);
  // A bound that an integer dtype can't hold must not wrap.
  const auto bounded = [](ElementOp op, const Expr& value, const Operand& bound) {
    const DType dtype = common_dtype({value, bound});
    if (is_integer(dtype) && dtype != u64 && loses_bits(bound, dtype)) {
      return cast(binary(op, cast(value, i64), bound), dtype);
    }
    return binary(op, value, bound);
  };
  const Expr raised = min ? bounded(ElementOp::maximum, x, *min) : Expr(x);
  return max ? bounded(ElementOp::minimum, raised, *max) : raised;
}

Expr where(const Operand& condition, const Operand& a, const Operand& b) {
  const Call call("where", condition, a, b);
  const DType dtype = common_dtype({a, b});
  return elementwise(ElementOp::where, {cast(condition, boolean), cast(a, dtype), cast(b, dtype)});
}

}  // namespace kiln
