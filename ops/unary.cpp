// Elementwise operations of one operand.
#include <limits>

#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::ElementOp;

namespace {

// A function of a number is a number.
Expr unary(ElementOp op, const Expr& x, DType dtype) {
  if (is_number(x)) {
    return number(Access::node(elementwise(op, {cast(x, is_float(dtype) ? f64 : dtype)})));
  }
  return elementwise(op, {cast(x, dtype)});
}

Expr fractional(ElementOp op, const Operand& x) {
  const Call call(ir::name_of(op), x);
  return unary(op, x, float_dtype(arithmetic_dtype(x)));
}

Expr rounded(ElementOp op, const Operand& x) {
  const Call call(ir::name_of(op), x);
  return is_float(arithmetic_dtype(x)) ? unary(op, x, x.dtype()) : Expr(x);
}

}  // namespace

Expr sqrt(const Operand& x) {
  return fractional(ElementOp::sqrt, x);
}

Expr rsqrt(const Operand& x) {
  return fractional(ElementOp::rsqrt, x);
}

Expr exp(const Operand& x) {
  return fractional(ElementOp::exp, x);
}

Expr exp2(const Operand& x) {
  return fractional(ElementOp::exp2, x);
}

Expr expm1(const Operand& x) {
  return fractional(ElementOp::expm1, x);
}

Expr log(const Operand& x) {
  return fractional(ElementOp::log, x);
}

Expr log2(const Operand& x) {
  return fractional(ElementOp::log2, x);
}

Expr log10(const Operand& x) {
  return fractional(ElementOp::log10, x);
}

Expr log1p(const Operand& x) {
  return fractional(ElementOp::log1p, x);
}

Expr sin(const Operand& x) {
  return fractional(ElementOp::sin, x);
}

Expr cos(const Operand& x) {
  return fractional(ElementOp::cos, x);
}

Expr tan(const Operand& x) {
  return fractional(ElementOp::tan, x);
}

Expr arcsin(const Operand& x) {
  return fractional(ElementOp::arcsin, x);
}

Expr arccos(const Operand& x) {
  return fractional(ElementOp::arccos, x);
}

Expr arctan(const Operand& x) {
  return fractional(ElementOp::arctan, x);
}

Expr sinh(const Operand& x) {
  return fractional(ElementOp::sinh, x);
}

Expr cosh(const Operand& x) {
  return fractional(ElementOp::cosh, x);
}

Expr tanh(const Operand& x) {
  return fractional(ElementOp::tanh, x);
}

Expr arcsinh(const Operand& x) {
  return fractional(ElementOp::arcsinh, x);
}

Expr arccosh(const Operand& x) {
  return fractional(ElementOp::arccosh, x);
}

Expr arctanh(const Operand& x) {
  return fractional(ElementOp::arctanh, x);
}

Expr erf(const Operand& x) {
  return fractional(ElementOp::erf, x);
}

Expr floor(const Operand& x) {
  return rounded(ElementOp::floor, x);
}

Expr ceil(const Operand& x) {
  return rounded(ElementOp::ceil, x);
}

Expr round(const Operand& x) {
  return rounded(ElementOp::round, x);
}

Expr negative(const Operand& x) {
  const Call call("negative", x);
  if (const std::optional<ir::Index> index = as_index(x)) {
    return number(-*index);
  }
  if (is_number(x) && x.dtype() == u64) {
    constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
    if (as_scalar(x) != Scalar::from_integer(u64, kLowest)) {
      reject(ErrorKind::argument, "the result does not fit in 64 bits");
    }
    return number(kLowest);
  }
  return unary(ElementOp::negative, x, arithmetic_dtype(x));
}

Expr operator-(const Operand& x) {
  return negative(x);
}

Expr operator~(const Operand& x) {
  const Call call("invert", x);
  return unary(ElementOp::invert, x, arithmetic_dtype(x));
}

Expr abs(const Operand& x) {
  const Call call("abs", x);
  return arithmetic_dtype(x) == boolean ? Expr(x) : unary(ElementOp::abs, x, x.dtype());
}

Expr sign(const Operand& x) {
  const Call call("sign", x);
  const auto typed = [&](int value) { return cast(Operand(value), x.dtype()); };
  // NaN fails every comparison, and so stays.
  return where(x > 0, typed(1), where(x < 0, typed(-1), where(x == 0, typed(0), x)));
}

Expr reciprocal(const Operand& x) {
  const Call call("reciprocal", x);
  return 1.0 / x;
}

Expr isnan(const Operand& x) {
  const Call call("isnan", x);
  return elementwise(ElementOp::not_equal, {x, x});
}

Expr isinf(const Operand& x) {
  const Call call("isinf", x);
  return abs(widened(x)) == std::numeric_limits<double>::infinity();
}

Expr isfinite(const Operand& x) {
  const Call call("isfinite", x);
  return abs(widened(x)) < std::numeric_limits<double>::infinity();
}

Expr astype(const Operand& x, DType dtype) {
  const Call call("astype", x);
  return cast(x, dtype);
}

Expr bitcast(const Operand& x, DType dtype) {
  const Call call("bitcast", x);
  if (!ir::accepts(ElementOp::bitcast, x.dtype()) || !ir::accepts(ElementOp::bitcast, dtype)) {
    reject(ErrorKind::dtype, "bool and i4 have no bits to reinterpret");
  }
  if (dtype_bits(dtype) != dtype_bits(x.dtype())) {
    reject(ErrorKind::dtype, "{} has {} bits, not {}", dtype_name(dtype), dtype_bits(dtype),
           dtype_bits(x.dtype()));
  }
  return make(ir::Elementwise{ElementOp::bitcast}, dtype, shape_of(x), {x});
}

}  // namespace kiln
