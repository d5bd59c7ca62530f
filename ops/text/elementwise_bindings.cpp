#include <cmath>

#include "ops/call.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"
#include "ops/text/bindings.hpp"
#include "ops/text/conversions.hpp"

namespace kiln::ops {
namespace {

using ir::text::Operation;
using In = const ir::text::Arguments&;

Operation unary(std::string_view name, Expr (*function)(const Operand&)) {
  return {name, "x|input", [function](In in) { return to_value(function(operand_of(in["x"]))); }};
}

Operation binary(std::string_view name, Expr (*function)(const Operand&, const Operand&)) {
  return {name, "a b", [function](In in) {
            return to_value(function(operand_of(in["a"]), operand_of(in["b"])));
          }};
}

Operation conversion(std::string_view name, Expr (*function)(const Operand&, DType)) {
  return {name, "x dtype", [function](In in) {
            return to_value(function(operand_of(in["x"]), in["dtype"].dtype()));
          }};
}

Operand truth(const Operand& x) {
  return {astype(x, boolean), Operand::Location()};
}

// As NumPy does it: scale, round, and scale back.
Value run_round(In in) {
  const Operand x = operand_of(in["x"]);
  const Call call("round", x);
  const std::int64_t decimals = in["decimals"].maybe(&Argument::integer).value_or(0);
  if (decimals == 0 || (decimals > 0 && !is_float(x.dtype()))) {
    return to_value(round(x));
  }
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Expr wide =
      is_number(x) ? Expr(x) : astype(x, is_float(x.dtype()) ? working_dtype(x.dtype()) : f64);
  const Expr rounded = decimals > 0 ? round(wide * scale) / scale : round(wide / scale) * scale;
  return to_value(is_number(x) && is_float(x.dtype()) ? rounded : astype(rounded, x.dtype()));
}

Value run_clip(In in) {
  return to_value(
      clip(operand_of(in["x"]), in["min"].maybe(operand_of), in["max"].maybe(operand_of)));
}

Value run_where(In in) {
  return to_value(where(operand_of(in["condition"]), operand_of(in["x"]), operand_of(in["y"])));
}

}  // namespace

Bindings elementwise_bindings() {
  return {
      unary("abs", abs),
      unary("sign", sign),
      unary("negative", negative),
      unary("reciprocal", reciprocal),
      unary("floor", floor),
      unary("ceil", ceil),
      {"round", "x|a decimals?", run_round},
      unary("square", [](const Operand& x) { return x * x; }),
      unary("sqrt", sqrt),
      unary("rsqrt", rsqrt),
      unary("exp", exp),
      unary("exp2", exp2),
      unary("expm1", expm1),
      unary("log", log),
      unary("log2", log2),
      unary("log10", log10),
      unary("log1p", log1p),
      unary("sin", sin),
      unary("cos", cos),
      unary("tan", tan),
      unary("arcsin", arcsin),
      unary("arccos", arccos),
      unary("arctan", arctan),
      unary("sinh", sinh),
      unary("cosh", cosh),
      unary("tanh", tanh),
      unary("arcsinh", arcsinh),
      unary("arccosh", arccosh),
      unary("arctanh", arctanh),
      unary("erf", erf),
      unary("isnan", isnan),
      unary("isinf", isinf),
      unary("isfinite", isfinite),
      unary("relu", relu),
      unary("sigmoid", sigmoid),
      unary("silu", silu),
      unary("invert", operator~),
      binary("add", operator+),
      binary("subtract", operator-),
      binary("multiply", operator*),
      binary("divide", operator/),
      binary("mod", operator%),
      binary("bitwise_and", operator&),
      binary("bitwise_or", operator|),
      binary("bitwise_xor", operator^),
      unary("logical_not", [](const Operand& x) { return ~truth(x); }),
      binary("logical_and", [](const Operand& a, const Operand& b) { return truth(a) & truth(b); }),
      binary("logical_or", [](const Operand& a, const Operand& b) { return truth(a) | truth(b); }),
      binary("logical_xor", [](const Operand& a, const Operand& b) { return truth(a) ^ truth(b); }),
      binary("left_shift", operator<<),
      binary("right_shift", operator>>),
      binary("equal", operator==),
      binary("not_equal", operator!=),
      binary("less", operator<),
      binary("less_equal", operator<=),
      binary("greater", operator>),
      binary("greater_equal", operator>=),
      binary("floor_divide", floor_divide),
      binary("fmod", fmod),
      binary("power", power),
      binary("arctan2", arctan2),
      binary("maximum", maximum),
      binary("minimum", minimum),
      conversion("astype", astype),
      conversion("bitcast", bitcast),
      {"clip", "x|a min|a_min? max|a_max?", run_clip},
      {"where", "condition x y", run_where},
  };
}

}  // namespace kiln::ops
