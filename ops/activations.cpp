// Activations and softmax. Each works in f32 or f64 and rounds once. Where the result is a small
// float, that rounding hides the error of the hardware's approximate instructions, so they are
// used.
#include <array>
#include <numbers>

#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::ElementOp;
using ir::ReduceOp;

namespace {

// The arithmetic of one composition.
class WorkingPrecision {
 public:
  explicit WorkingPrecision(const Expr& x) : result_(float_dtype(arithmetic_dtype(x))) {}

  bool is_approximate() const { return is_small_float(result_); }

  Expr rounded(const Expr& value) const { return cast(value, result_); }

  /// What `exponential` wants its exponent multiplied by, for callers to fold into a constant.
  double exponent_scale() const { return is_approximate() ? std::numbers::log2e : 1; }

  Expr exponential(const Expr& scaled) const {
    return elementwise(is_approximate() ? ElementOp::fast_exp2 : ElementOp::exp, {scaled});
  }

  Expr exp(const Expr& x) const { return exponential(is_approximate() ? x * exponent_scale() : x); }

  Expr inverse(const Expr& x) const {
    return is_approximate() ? elementwise(ElementOp::fast_reciprocal, {x}) : reciprocal(x);
  }

  Expr quotient(const Expr& a, const Expr& b) const {
    return is_approximate() ? a * inverse(b) : a / b;
  }

  /// 1 + e^-x.
  Expr logistic_divisor(const Expr& x) const {
    return 1 + exponential(is_approximate() ? x * -exponent_scale() : -x);
  }

 private:
  DType result_;
};

// Horner's rule; the coefficients run from the highest power down.
template <std::size_t Count>
Expr polynomial(const Expr& x, const std::array<double, Count>& coefficients) {
  Expr value = cast(Operand(coefficients[0]), x.dtype());
  for (std::size_t i = 1; i < Count; ++i) {
    value = elementwise(ElementOp::fma, {value, x, cast(Operand(coefficients[i]), x.dtype())});
  }
  return value;
}

// The standard normal distribution function, in half the instructions that `erf` takes.
Expr approximate_normal_cdf(const Expr& x) {
  // A minimax fit of log2 of the tail's area. It leaves a relative error in the area of 5e-6 up to
  // 3 and 2e-4 up to 6, and falls steadily from there, so its operand needs no clamp.
  constexpr std::array kLog2Tail = {-1.38442281e-06, 5.37432661e-05, -0.000877913895, 0.00833699431,
                                    -0.0536801571,   -0.458681903,   -1.15118466,     -1.0};
  const Expr tail = elementwise(ElementOp::fast_exp2, {polynomial(abs(x), kLog2Tail)});
  return where(x < 0, tail, 1 - tail);
}

// (1 + tanh(u)) / 2 is the logistic function of 2u, which is cheaper and does not cancel.
Expr tanh_gelu(const Expr& x, const WorkingPrecision& precision) {
  const double linear =
      -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * precision.exponent_scale();
  const Expr exponent = x * polynomial(x * x, std::array{0.044715 * linear, linear});
  return precision.quotient(x, 1 + precision.exponential(exponent));
}

// `x` less its largest element along `axis`, so that no exponential overflows.
Expr shifted(const Expr& x, int axis) {
  const Expr wide = widened(x);
  return shape_of(x)[axis] == 0 ? wide : wide - reduced(ReduceOp::max, wide, {axis});
}

}  // namespace

Expr relu(const Operand& x) {
  const Call call("relu", x);
  return maximum(x, cast(Operand(0), x.dtype()));
}

Expr sigmoid(const Operand& x) {
  const Call call("sigmoid", x);
  const WorkingPrecision precision(x);
  return precision.rounded(precision.inverse(precision.logistic_divisor(widened(x))));
}

Expr silu(const Operand& x) {
  const Call call("silu", x);
  const WorkingPrecision precision(x);
  const Expr wide = widened(x);
  return precision.rounded(precision.quotient(wide, precision.logistic_divisor(wide)));
}

Expr gelu(const Operand& x, const GeluOptions& options) {
  const Call call("gelu", x);
  const WorkingPrecision precision(x);
  const Expr wide = widened(x);
  if (options.approximate == GeluApproximation::tanh) {
    return precision.rounded(tanh_gelu(wide, precision));
  }
  if (precision.is_approximate()) {
    return precision.rounded(wide * approximate_normal_cdf(wide));
  }
  return wide * 0.5 * (1 + erf(wide * (std::numbers::sqrt2 / 2)));
}

Expr softmax(const Operand& x, int axis) {
  const Call call("softmax", x);
  axis = resolve_axis(axis, x.rank());
  const WorkingPrecision precision(x);
  const Expr weights = precision.exp(shifted(x, axis));
  return precision.rounded(weights * precision.inverse(reduced(ReduceOp::sum, weights, {axis})));
}

Expr log_softmax(const Operand& x, int axis) {
  const Call call("log_softmax", x);
  axis = resolve_axis(axis, x.rank());
  const WorkingPrecision precision(x);
  const Expr logits = shifted(x, axis);
  return precision.rounded(logits - log(reduced(ReduceOp::sum, precision.exp(logits), {axis})));
}

}  // namespace kiln
