// Each function reduces its argument to a short interval and evaluates a polynomial there.
// tools/fit_polynomials.py says what each polynomial stands for.
#include "codegen/llvm_source/maths.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "codegen/llvm_source/polynomials.hpp"
#include "codegen/llvm_source/term.hpp"

namespace kiln::codegen::llvm_source {
namespace {

using Op = ir::ElementOp;
using Polynomial = std::span<const double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr long double kLn2 = std::numbers::ln2_v<long double>;
constexpr long double kLog10Of2 = kLn2 / std::numbers::ln10_v<long double>;

/// What differs between f32 and f64.
struct Format {
  DType integer;
  int fraction_bits;
  int bias;
  Polynomial exp;
  Polynomial exp2;
  Polynomial log;

  /// Adding this to a small number rounds it to an integer, which is left in the low bits.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }

  /// Two to the power of anything outside these rounds to zero or infinity.
  double lowest_exponent() const { return -bias - fraction_bits - 1; }
  double highest_exponent() const { return bias + 2; }
};

const Format& format_of(const Term& x) {
  static constexpr Format kSingle{i32, 23, 127, kExpF32, kExp2F32, kLogF32};
  static constexpr Format kDouble{i64, 52, 1023, kExpF64, kExp2F64, kLogF64};
  return x.type.dtype == f32 ? kSingle : kDouble;
}

/// `a * b + c`, fused only where that is an instruction. Everything here is accurate either way.
Term multiply_add(const Term& a, const Operand& b, const Operand& c) {
  return a.function->has_fma() ? intrinsic("fma", {a, b.like(a), c.like(a)}) : a * b + c;
}

Term evaluate(Polynomial polynomial, const Term& x) {
  Term sum = Operand(polynomial.back()).like(x);
  for (std::size_t power = polynomial.size() - 1; power-- > 0;) {
    sum = multiply_add(sum, x, polynomial[power]);
  }
  return sum;
}

/// A constant in two parts, the first so short that its product with any exponent is exact.
struct Split {
  double high;
  double low;

  explicit Split(long double value)
      : high(static_cast<double>(std::floor(value * 0x1p15L) * 0x1p-15L)),
        low(static_cast<double>(value - high)) {}
};

/// A whole number as a float, and the sum with the rounder that it came from.
struct Whole {
  Term value;
  Term with_rounder;

  explicit Whole(const Term& sum) : value(sum - format_of(sum).rounder()), with_rounder(sum) {}

  Term integer() const {
    const Format& format = format_of(value);
    const Term rounder = Operand(format.rounder()).like(value);
    return reinterpret(bits_of(with_rounder) - bits_of(rounder), format.integer);
  }
};

Whole nearest_whole(const Term& x, double factor) {
  return Whole(multiply_add(x, factor, format_of(x).rounder()));
}

/// Two to the power of the integer `n`, which must give a normal number.
Term power_of_two(const Term& n, const Term& model) {
  const Format& format = format_of(model);
  return reinterpret((n + format.bias) << format.fraction_bits, model.type.dtype);
}

/// `x`, which is not far from 1, times two to the `n`, rounded once.
Term scale(const Term& x, const Whole& n) {
  Function& function = *x.function;
  const bool single = x.type.dtype == f32;
  if (function.has("+avx512f") && x.type.lanes == (single ? 16 : 8)) {
    const Term all_lanes = function.constant(Scalar::from_integer(single ? i16 : i8, -1));
    const Term current_rounding = function.constant(Scalar::from_integer(i32, 4));
    return function.call(x.type,
                         fmt::format("llvm.x86.avx512.mask.scalef.{}.512", single ? "ps" : "pd"),
                         std::array{x, n.value, x, all_lanes, current_rounding});
  }
  const Term whole = n.integer();
  const Term half = whole >> 1;
  return x * power_of_two(half, x) * power_of_two(whole - half, x);
}

/// `x` as `n * ln(2) + rest`, where `rest` is within half of ln(2).
struct Reduced {
  Whole n;
  Term rest;
};

Reduced reduce_by_ln2(const Term& x) {
  const Split ln2(kLn2);
  const Whole n = nearest_whole(x, std::numbers::log2e);
  // Even a long double is too short to give the low part for the largest f64 exponents.
  constexpr double kLn2Low = 1.42860682030941723212e-6;
  return {n, multiply_add(n.value, -kLn2Low, multiply_add(n.value, -ln2.high, x))};
}

Term clamp_exponent(const Term& x, double unit) {
  const Format& format = format_of(x);
  return at_most(at_least(x, format.lowest_exponent() * unit), format.highest_exponent() * unit);
}

Term exp(const Term& x) {
  const auto [n, r] = reduce_by_ln2(clamp_exponent(x, std::numbers::ln2));
  return scale(multiply_add(multiply_add(evaluate(format_of(x).exp, r), r, 1.0), r, 1.0), n);
}

Term exp2(const Term& x) {
  const Term clamped = clamp_exponent(x, 1.0);
  const Whole n(clamped + format_of(x).rounder());
  const Term r = clamped - n.value;
  return scale(multiply_add(evaluate(format_of(x).exp2, r), r, 1.0), n);
}

Term expm1_of_rest(const Term& r) {
  return multiply_add(evaluate(format_of(r).exp, r), r * r, r);
}

Term expm1(const Term& x) {
  // Beyond 64 either way, one of exp(x) and 1 is lost in rounding.
  const auto [n, r] = reduce_by_ln2(clamp_exponent(at_least(x, -64.0), std::numbers::ln2));
  const Term one_scaled = power_of_two(-at_most(n.integer(), 100), x);
  return select(equal(x, 0.0), x, scale(expm1_of_rest(r) + (1.0 - one_scaled), n));
}

Term tanh(const Term& x) {
  const Term magnitude = at_most(intrinsic("fabs", {x}), 20.0);
  const auto [n, r] = reduce_by_ln2(magnitude + magnitude);
  const Term power = power_of_two(n.integer(), x);
  const Term grown = multiply_add(expm1_of_rest(r), power, power - 1.0);
  return intrinsic("copysign", {grown / (grown + 2.0), x});
}

/// A positive number's natural logarithm, as `exponent * ln(2) + rest`.
struct Logarithm {
  Term exponent;
  Term rest;
};

Logarithm split_logarithm(const Term& x) {
  const Format& format = format_of(x);
  const DType dtype = x.type.dtype;
  const Term subnormal = less(x, std::ldexp(1.0, 1 - format.bias));
  const Term normal = select(subnormal, x * std::ldexp(1.0, format.fraction_bits), x);

  // Counting from the square root of a half leaves a significand between that and twice that.
  const Term bits = reinterpret(normal, format.integer);
  const std::uint64_t origin = Scalar::from_double(dtype, std::numbers::sqrt2 / 2).bits;
  const Term exponent = (bits - origin) >> format.fraction_bits;
  const Term f = reinterpret(bits - (exponent << format.fraction_bits), dtype) - 1.0;

  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const Term s = f / (f + 2.0);
  const Term z = s * s;
  const Term rest = multiply_add(s, multiply_add(evaluate(format.log, z), z, -f), f);
  const Term as_float = convert(convert(exponent, i32), dtype);
  return {select(subnormal, as_float - format.fraction_bits, as_float), rest};
}

Term add_multiple(const Term& rest, const Term& exponent, const Split& unit) {
  return multiply_add(exponent, unit.high, multiply_add(exponent, unit.low, rest));
}

/// `ordinary` where `x` is positive and finite, and elsewhere what any logarithm of `x` is.
Term finish_logarithm(const Term& x, const Term& ordinary) {
  const Term not_positive =
      select(equal(x, 0.0), Operand(-kInfinity).like(x), std::numeric_limits<double>::quiet_NaN());
  return select(less(0.0, x), select(less(x, kInfinity), ordinary, x), not_positive);
}

Term log(const Term& x) {
  const auto [exponent, rest] = split_logarithm(x);
  return finish_logarithm(x, add_multiple(rest, exponent, Split(kLn2)));
}

Term log2(const Term& x) {
  const auto [exponent, rest] = split_logarithm(x);
  return finish_logarithm(x, multiply_add(rest, std::numbers::log2e, exponent));
}

Term log10(const Term& x) {
  const auto [exponent, rest] = split_logarithm(x);
  return finish_logarithm(x, add_multiple(rest * std::numbers::log10e, exponent, Split(kLog10Of2)));
}

Term log1p(const Term& x) {
  const Term sum = x + 1.0;
  const auto [exponent, rest] = split_logarithm(sum);
  const Term lost_in_sum = (x - (sum - 1.0)) / sum;
  const Term ordinary = add_multiple(rest + lost_in_sum, exponent, Split(kLn2));
  return select(equal(sum, 1.0), x, finish_logarithm(sum, ordinary));
}

Term erf_f32(const Term& x) {
  const Term magnitude = intrinsic("fabs", {x});
  const Term small = multiply_add(evaluate(kErfSmall, x * x), magnitude, magnitude);
  const Term large = 1.0 - exp2(evaluate(kErfLarge, at_most(magnitude, 4.0) - 1.0));
  return intrinsic("copysign", {select(less(magnitude, 1.0), small, large), x});
}

Term sin_or_cos_f32(const Term& x, Op op) {
  // The first 33 bits of pi / 2 and the next 53, which do for quotients under 2^20.
  constexpr double kHalfPiHigh = 0x1.921fb544p0;
  constexpr double kHalfPiLow = 6.07710050650619260148e-11;
  const Term wide = convert(x, f64);
  const Whole n = nearest_whole(wide, 2 / std::numbers::pi);
  const Term r =
      convert(multiply_add(n.value, -kHalfPiLow, multiply_add(n.value, -kHalfPiHigh, wide)), f32);
  const Term z = r * r;
  const Term sine = r * multiply_add(evaluate(kSin, z), z, 1.0);
  const Term cosine = multiply_add(evaluate(kCos, z), z, 1.0);

  const Term quadrant = convert(bits_of(n.with_rounder), u32) + (op == Op::cos ? 1 : 0);
  const Term chosen = select(equal(quadrant & 1, 0), sine, cosine);
  const Term near = reinterpret(bits_of(chosen) ^ ((quadrant & 2) << 30), f32);

  const Term far = less(0x1p20, intrinsic("fabs", {x}));
  return x.function->when(any_lane(far), near, [&] {
    return select(far, library_call(ir::c_name_of(op), std::span(&x, 1)), near);
  });
}

}  // namespace

std::optional<Term> vector_function(Op op, const Term& x) {
  const bool single = x.type.dtype == f32;
  switch (op) {
    case Op::exp:
      return exp(x);
    case Op::exp2:
    case Op::fast_exp2:
      return exp2(x);
    case Op::expm1:
      return expm1(x);
    case Op::tanh:
      return tanh(x);
    case Op::log:
      return log(x);
    case Op::log2:
      return log2(x);
    case Op::log10:
      return log10(x);
    case Op::log1p:
      return log1p(x);
    case Op::erf:
      return single ? std::optional(erf_f32(x)) : std::nullopt;
    case Op::sin:
    case Op::cos:
      return single ? std::optional(sin_or_cos_f32(x, op)) : std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace kiln::codegen::llvm_source
