// The CPU's elementwise functions and conversions, on every instruction level that the host has.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "base/dtype.hpp"
#include "host_kernel.hpp"

namespace kiln::test {
namespace {

using Op = ir::ElementOp;

constexpr std::size_t kSweep = 1 << 16;
constexpr int kWidest = 16;

template <class Real>
using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;

template <class Real>
constexpr DType kDType = sizeof(Real) == 4 ? f32 : f64;

template <class Real>
bool same_value(Real a, Real b) {
  return (std::isnan(a) && std::isnan(b)) ||
         std::bit_cast<Bits<Real>>(a) == std::bit_cast<Bits<Real>>(b);
}

template <class Real>
std::vector<Real> corners() {
  using Limits = std::numeric_limits<Real>;
  std::vector<Real> values;
  for (const Real magnitude : {Real(0), Limits::denorm_min(), Limits::min(), Real(1), Real(2.5),
                               Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  return values;
}

/// The corners, bit patterns from all over the range, and dense runs where functions change most.
template <class Real>
std::vector<Real> sweep() {
  std::mt19937_64 random(1);
  std::vector<Real> values = corners<Real>();
  const Real exponents = std::numeric_limits<Real>::max_exponent * Real(1.2);
  for (std::size_t i = 0; i < kSweep; ++i) {
    values.push_back(std::bit_cast<Real>(static_cast<Bits<Real>>(random())));
    for (const Real reach : {Real(1.5), Real(10), exponents}) {
      values.push_back(std::uniform_real_distribution<Real>(-reach, reach)(random));
    }
    values.push_back(static_cast<Real>(static_cast<double>(i) * 16.5 * std::acos(-1.0)));
  }
  return values;
}

template <class Real>
double ulps(Real got, long double exact) {
  const auto rounded = static_cast<Real>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(got) || exact == 0) {
    return same_value(got, rounded) ? 0 : INFINITY;
  }
  using Limits = std::numeric_limits<Real>;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::fabs(got - exact), Limits::digits - 1 - exponent));
}

/// Runs `op` at the target's width, and checks that scalar code gives the same.
template <class To, class From, class... More>
std::vector<To> apply(const Target& target, Op op, DType from, DType to,
                      const std::vector<From>& first, const More&... more) {
  REQUIRE(first.size() % kWidest == 0);
  const int lanes = target.vector_bytes / std::max(4, dtype_bytes(from));
  std::vector<To> wide(first.size(), To(77));
  std::vector<To> scalar = wide;
  element_kernel(target, op, from, to, lanes).run(first.size() / lanes, first, more..., wide);
  element_kernel(target, op, from, to, 1).run(first.size(), first, more..., scalar);
  CHECK(std::ranges::equal(wide, scalar, [](To a, To b) {
    if constexpr (std::is_floating_point_v<To>) {
      return same_value(a, b);
    }
    return a == b;
  }));
  return wide;
}

template <class Real>
void check_function(Op op, long double (*reference)(long double)) {
  static const std::vector<Real> operands = sweep<Real>();
  std::vector<long double> exact(operands.size());
  std::ranges::transform(operands, exact.begin(), reference);
  for (const Target& target : runnable_cpu_targets()) {
    INFO(target.name, " ", ir::name_of(op), " ", dtype_name(kDType<Real>));
    const std::vector<Real> got = apply<Real>(target, op, kDType<Real>, kDType<Real>, operands);
    double worst = 0;
    Real worst_at = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (const double error = ulps(got[i], exact[i]); error > worst) {
        worst = error;
        worst_at = operands[i];
      }
    }
    CAPTURE(worst_at);
    CHECK(worst <= 4);
  }
}

template <class Real>
void check_extremes() {
  std::vector<Real> a;
  std::vector<Real> b;
  for (const Real first : corners<Real>()) {
    for (const Real second : corners<Real>()) {
      a.push_back(first);
      b.push_back(second);
    }
  }
  for (const Target& target : runnable_cpu_targets()) {
    const auto largest = apply<Real>(target, Op::maximum, kDType<Real>, kDType<Real>, a, b);
    const auto least = apply<Real>(target, Op::minimum, kDType<Real>, kDType<Real>, a, b);
    for (std::size_t i = 0; i < a.size(); ++i) {
      const bool unordered = std::isunordered(a[i], b[i]);
      const bool ascending = a[i] < b[i] || (a[i] == b[i] && std::signbit(a[i]));
      INFO(target.name, " ", a[i], " ", b[i]);
      CHECK(same_value<Real>(largest[i], unordered ? NAN : (ascending ? b[i] : a[i])));
      CHECK(same_value<Real>(least[i], unordered ? NAN : (ascending ? a[i] : b[i])));
    }
  }
}

bool same_value(Scalar a, Scalar b) {
  return same_value(a.to_double(), b.to_double());
}

}  // namespace

TEST_CASE("vector functions are within 4 ulp, and the same at any width") {
  const std::vector<std::pair<Op, long double (*)(long double)>> functions = {
      {Op::exp, expl},   {Op::exp2, exp2l},   {Op::expm1, expm1l}, {Op::log, logl},
      {Op::log2, log2l}, {Op::log10, log10l}, {Op::log1p, log1pl}, {Op::tanh, tanhl},
      {Op::erf, erfl},   {Op::sin, sinl},     {Op::cos, cosl},     {Op::round, nearbyintl}};
  for (const auto& [op, reference] : functions) {
    check_function<float>(op, reference);
    check_function<double>(op, reference);
  }
}

TEST_CASE("maximum and minimum propagate NaN and order the zeros") {
  check_extremes<float>();
  check_extremes<double>();
}

TEST_CASE("fma rounds once, with or without the instruction") {
  const std::vector<float> a = sweep<float>();
  std::vector<float> b(a.rbegin(), a.rend());
  std::vector<float> c(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    // A product of 25 bits is a tie, which an addend too small for f64 to hold must break.
    b[i] = i % 3 == 0 ? 1.5F : b[i];
    c[i] = i % 3 == 0 ? a[i] * (i % 2 == 0 ? 0x1p-70F : -0x1p-70F) : a[i * 7 % a.size()];
  }
  for (const Target& target : runnable_cpu_targets()) {
    const std::vector<float> got = apply<float>(target, Op::fma, f32, f32, a, b, c);
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < a.size(); ++i) {
      wrong += same_value(got[i], std::fma(a[i], b[i], c[i])) ? 0 : 1;
    }
    CHECK_MESSAGE(wrong == 0, target.name);
  }
}

TEST_CASE("16-bit floats convert exactly, ties and subnormals included") {
  for (const DType dtype : {f16, bf16}) {
    std::vector<std::uint16_t> every;
    std::vector<float> singles = sweep<float>();
    for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
      every.push_back(bits);
      const double here = Scalar{dtype, bits}.to_double();
      const double below = Scalar{dtype, bits == 0 ? 0 : bits - 1}.to_double();
      const auto tie = static_cast<float>(here + (here - below) / 2);
      singles.insert(singles.end(), {tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
    }
    for (const Target& target : runnable_cpu_targets()) {
      const auto widened = apply<float>(target, Op::cast, dtype, f32, every);
      const auto narrowed = apply<std::uint16_t>(target, Op::cast, f32, dtype, singles);
      std::size_t wrong = 0;
      for (const std::uint16_t bits : every) {
        wrong += same_value<double>(widened[bits], Scalar{dtype, bits}.to_double()) ? 0 : 1;
      }
      for (std::size_t i = 0; i < singles.size(); ++i) {
        wrong += same_value({dtype, narrowed[i]}, Scalar::from_double(dtype, singles[i])) ? 0 : 1;
      }
      CHECK_MESSAGE(wrong == 0, target.name, " ", dtype_name(dtype));
    }
  }
}

}  // namespace kiln::test
