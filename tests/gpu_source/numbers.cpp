// What printed arithmetic, conversions and constants compute.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <random>

#include "base/dtype.hpp"
#include "tests/gpu_source/run.hpp"

namespace kiln::test {
namespace {

using ir::ElementOp;

runtime::Device& emulator() {
  return runtime::device_named("emu:sm_80");
}

template <class T>
using Reference = std::map<ElementOp, T (*)(T, T)>;

template <class T>
std::vector<ElementOp> operations_of(const Reference<T>& reference) {
  std::vector<ElementOp> ops;
  for (const auto& [op, function] : reference) {
    ops.push_back(op);
  }
  return ops;
}

/// Calls `check(op, a, b, result)` for each of `ops` on every pair of `values`.
template <class T, class Check>
void for_all_pairs(DType dtype, const std::vector<ElementOp>& ops, const std::vector<T>& values,
                   const std::vector<T>& second_values, Check check) {
  const std::size_t blocks = ceil_div(std::ssize(values) * std::ssize(second_values), kThreads);
  const std::size_t count = blocks * kThreads;
  const EmulatedArray<T> a(emulator(), count);
  const EmulatedArray<T> b(emulator(), count);
  const EmulatedArray<T> out(emulator(), count * ops.size());
  for (std::size_t i = 0; i < count; ++i) {
    a[i] = values[i % values.size()];
    b[i] = second_values[i / values.size() % second_values.size()];
  }
  emulate(emulator(), operations_kernel(dtype, ops))
      .launch(grid(blocks, kThreads), a.data(), b.data(), out.data());
  for (std::size_t i = 0; i < count * ops.size(); ++i) {
    check(ops[i % ops.size()], a[i / ops.size()], b[i / ops.size()], out[i]);
  }
}

__extension__ using Exact = __int128;

template <class T>
void check_integers(DType dtype, const Reference<Exact>& reference, const std::vector<T>& seconds) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, 2, static_cast<T>(-1), Limits::min(), Limits::max()};
  std::mt19937_64 random(1);
  std::generate_n(std::back_inserter(values), 10, random);
  for_all_pairs<T>(dtype, operations_of(reference), values, seconds.empty() ? values : seconds,
                   [&](ElementOp op, T a, T b, T result) {
                     INFO(ir::name_of(op), " ", dtype_name(dtype), " ", +a, " ", +b);
                     REQUIRE(result == static_cast<T>(reference.at(op)(a, b)));
                   });
}

template <class T>
void check_integers(DType dtype) {
  using E = Exact;
  check_integers<T>(
      dtype,
      {{ElementOp::negative, [](E a, E) { return -a; }},
       {ElementOp::abs, [](E a, E) { return a < 0 ? -a : a; }},
       {ElementOp::invert, [](E a, E) { return ~a; }},
       {ElementOp::add, [](E a, E b) { return a + b; }},
       {ElementOp::subtract, [](E a, E b) { return a - b; }},
       {ElementOp::multiply,
        [](E a, E b) { return E{static_cast<std::int64_t>(a)} * static_cast<std::int64_t>(b); }},
       {ElementOp::maximum, [](E a, E b) { return std::max(a, b); }},
       {ElementOp::minimum, [](E a, E b) { return std::min(a, b); }},
       {ElementOp::bit_and, [](E a, E b) { return a & b; }},
       {ElementOp::bit_or, [](E a, E b) { return a | b; }},
       {ElementOp::bit_xor, [](E a, E b) { return a ^ b; }},
       {ElementOp::not_equal, [](E a, E b) -> E { return a != b; }},
       {ElementOp::less, [](E a, E b) -> E { return a < b; }}},
      {});
  check_integers<T>(dtype,
                    {{ElementOp::divide, [](E a, E b) { return a / b; }},
                     {ElementOp::fmod, [](E a, E b) { return a % b; }},
                     {ElementOp::shift_left, [](E a, E b) { return a << b; }},
                     {ElementOp::shift_right, [](E a, E b) { return a >> b; }}},
                    {1, 3, sizeof(T) * 8 - 1});
}

TEST_CASE("integers wrap at every width") {
  check_integers<std::int8_t>(i8);
  check_integers<std::uint16_t>(u16);
  check_integers<std::int32_t>(i32);
  check_integers<std::uint32_t>(u32);
  check_integers<std::int64_t>(i64);
}

using Wide = long double;

Wide largest(Wide a, Wide b) {
  if (std::isunordered(a, b)) {
    return NAN;
  }
  return a == b && std::signbit(a) ? b : std::max(a, b);
}

const Reference<Wide>& float_reference() {
  using W = Wide;
  static const Reference<Wide> reference = {
      {ElementOp::negative, [](W a, W) { return -a; }},
      {ElementOp::abs, [](W a, W) { return std::abs(a); }},
      {ElementOp::floor, [](W a, W) { return std::floor(a); }},
      {ElementOp::ceil, [](W a, W) { return std::ceil(a); }},
      {ElementOp::round, [](W a, W) { return std::nearbyint(a); }},
      {ElementOp::sqrt, [](W a, W) { return std::sqrt(a); }},
      {ElementOp::rsqrt, [](W a, W) { return 1 / std::sqrt(a); }},
      {ElementOp::exp, [](W a, W) { return std::exp(a); }},
      {ElementOp::exp2, [](W a, W) { return std::exp2(a); }},
      {ElementOp::expm1, [](W a, W) { return std::expm1(a); }},
      {ElementOp::log, [](W a, W) { return std::log(a); }},
      {ElementOp::log2, [](W a, W) { return std::log2(a); }},
      {ElementOp::log10, [](W a, W) { return std::log10(a); }},
      {ElementOp::log1p, [](W a, W) { return std::log1p(a); }},
      {ElementOp::sin, [](W a, W) { return std::sin(a); }},
      {ElementOp::cos, [](W a, W) { return std::cos(a); }},
      {ElementOp::tan, [](W a, W) { return std::tan(a); }},
      {ElementOp::arcsin, [](W a, W) { return std::asin(a); }},
      {ElementOp::arccos, [](W a, W) { return std::acos(a); }},
      {ElementOp::arctan, [](W a, W) { return std::atan(a); }},
      {ElementOp::sinh, [](W a, W) { return std::sinh(a); }},
      {ElementOp::cosh, [](W a, W) { return std::cosh(a); }},
      {ElementOp::tanh, [](W a, W) { return std::tanh(a); }},
      {ElementOp::arcsinh, [](W a, W) { return std::asinh(a); }},
      {ElementOp::arccosh, [](W a, W) { return std::acosh(a); }},
      {ElementOp::arctanh, [](W a, W) { return std::atanh(a); }},
      {ElementOp::erf, [](W a, W) { return std::erf(a); }},
      {ElementOp::fast_exp2, [](W a, W) { return std::exp2(a); }},
      {ElementOp::fast_reciprocal, [](W a, W) { return 1 / a; }},
      {ElementOp::add, [](W a, W b) { return a + b; }},
      {ElementOp::subtract, [](W a, W b) { return a - b; }},
      {ElementOp::multiply, [](W a, W b) { return a * b; }},
      {ElementOp::divide, [](W a, W b) { return a / b; }},
      {ElementOp::fmod, [](W a, W b) { return std::fmod(a, b); }},
      {ElementOp::power, [](W a, W b) { return std::pow(a, b); }},
      {ElementOp::arctan2, [](W a, W b) { return std::atan2(a, b); }},
      {ElementOp::maximum, largest},
      {ElementOp::minimum, [](W a, W b) { return -largest(-a, -b); }},
      {ElementOp::equal, [](W a, W b) -> W { return a == b; }},
      {ElementOp::not_equal, [](W a, W b) -> W { return a != b; }},
      {ElementOp::less, [](W a, W b) -> W { return a < b; }},
      {ElementOp::less_equal, [](W a, W b) -> W { return a <= b; }},
      {ElementOp::fma, [](W a, W b) { return std::fma(a, b, a); }}};
  return reference;
}

template <class T>
void check_floats(DType dtype) {
  std::vector<T> values = {0.0, -0.0, 1, -1, 0.5, 2.5, -3.5, INFINITY, -INFINITY, NAN};
  std::mt19937 random(2);
  std::generate_n(std::back_inserter(values), 10,
                  [&] { return std::normal_distribution<T>(0, 2)(random); });
  for_all_pairs<T>(dtype, float_operations(dtype), values, values,
                   [](ElementOp op, T a, T b, T result) {
                     const T expected = static_cast<T>(float_reference().at(op)(a, b));
                     INFO(ir::name_of(op), " ", a, " ", b, " gave ", result, ", not ", expected);
                     if (std::isnan(expected)) {
                       REQUIRE(std::isnan(result));
                       return;
                     }
                     const T ulp = std::abs(expected - std::nextafter(expected, T{0}));
                     REQUIRE(std::signbit(result) == std::signbit(expected));
                     REQUIRE((result == expected ||
                              (std::isfinite(expected) && std::abs(result - expected) <= 4 * ulp)));
                   });
}

TEST_CASE("each float operation is the function it names, at zeros, infinities and NaN too") {
  check_floats<float>(f32);
  check_floats<double>(f64);
}

/// The value of a 16-bit float from its fields. The largest exponent is taken as any other.
double magnitude_of(unsigned bits, DType dtype) {
  const int fraction_bits = dtype == f16 ? 10 : 7;
  const int bias = dtype == f16 ? 15 : 127;
  const int exponent = static_cast<int>((bits & 0x7fffU) >> fraction_bits);
  const unsigned fraction = bits & ((1U << fraction_bits) - 1);
  return std::ldexp(exponent == 0 ? fraction : fraction + (1U << fraction_bits),
                    std::max(exponent, 1) - bias - fraction_bits);
}

unsigned infinity_of(DType dtype) {
  return dtype == f16 ? 0x7c00 : 0x7f80;
}

template <class To, class From>
std::vector<To> convert(DType from, DType to, int lanes, const std::vector<From>& values) {
  const std::size_t blocks = ceil_div(std::ssize(values), std::int64_t{kThreads} * lanes);
  const EmulatedArray<From> in(emulator(), blocks * kThreads * lanes);
  const EmulatedArray<To> out(emulator(), blocks * kThreads * lanes);
  std::ranges::copy(values, in.begin());
  emulate(emulator(), cast_kernel(from, to, lanes))
      .launch(grid(blocks, kThreads), in.data(), out.data());
  return {out.begin(), out.begin() + values.size()};
}

void check_widening(DType dtype, int lanes) {
  std::vector<std::uint16_t> all(1U << 16U);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<float> wide = convert<float>(dtype, f32, lanes, all);
  const auto wrong = std::ranges::find_if(all, [&](unsigned bits) {
    const unsigned magnitude = bits & 0x7fffU;
    if (magnitude > infinity_of(dtype)) {
      return !std::isnan(wide[bits]);
    }
    const double expected = magnitude == infinity_of(dtype) ? INFINITY : magnitude_of(bits, dtype);
    return std::abs(wide[bits]) != expected || std::signbit(wide[bits]) != (bits != magnitude);
  });
  CHECK(wrong - all.begin() == std::ssize(all));
}

/// Rounding is monotonic, so the values, the ties and the ties' neighbours settle every f32.
void check_narrowing(DType dtype, int lanes) {
  std::vector<float> values;
  std::vector<std::uint16_t> expected;
  const auto add = [&](float value, unsigned bits) {
    values.insert(values.end(), {value, -value});
    expected.push_back(bits);
    expected.push_back(bits | 0x8000U);
  };
  for (unsigned bits = 0; bits < infinity_of(dtype); ++bits) {
    const double low = magnitude_of(bits, dtype);
    const auto tie = static_cast<float>((low + magnitude_of(bits + 1, dtype)) / 2);
    add(static_cast<float>(low), bits);
    add(std::nextafter(tie, 0.0F), bits);
    add(tie, bits + bits % 2);
    add(std::nextafter(tie, INFINITY), bits + 1);
  }
  add(std::numeric_limits<float>::denorm_min(), 0);
  add(std::numeric_limits<float>::max(), infinity_of(dtype));
  add(INFINITY, infinity_of(dtype));
  for (const std::uint32_t nan : {0x7f800001U, 0x7fc00000U, 0x7fffffffU, 0xffffffffU}) {
    values.push_back(std::bit_cast<float>(nan));
  }
  const std::vector<std::uint16_t> narrow = convert<std::uint16_t>(f32, dtype, lanes, values);
  CHECK(std::ranges::mismatch(expected, narrow).in1 - expected.begin() == std::ssize(expected));
  for (std::size_t nan = expected.size(); nan < values.size(); ++nan) {
    CHECK((narrow[nan] & 0x7fffU) > infinity_of(dtype));
  }
}

TEST_CASE("every f16 and bf16 widens exactly, and every boundary narrows to nearest even") {
  for (const DType dtype : {f16, bf16}) {
    for (const int lanes : {1, 8}) {
      INFO(dtype_name(dtype), " x ", lanes);
      check_widening(dtype, lanes);
      check_narrowing(dtype, lanes);
    }
  }
}

TEST_CASE("packed bytes are extended by their sign") {
  std::vector<std::int8_t> all(256);
  std::iota(all.begin(), all.end(), -128);
  CHECK(convert<std::int64_t>(i8, i64, 16, all) ==
        std::vector<std::int64_t>(all.begin(), all.end()));
}

TEST_CASE("constants keep every bit") {
  const std::vector<Scalar> constants = {
      {f32, 0x3eaaaaab}, {f32, 0x7fc00001},  {f32, 0x7f800000},  {f32, 0xff800000},
      {f32, 0x80000000}, {f32, 1},           {f64, 1},           {f64, 0x3fd5555555555555},
      {f64, ~0ULL},      {f64, 1ULL << 63U}, {f16, 0x8001},      {bf16, 0x7fc1},
      {i8, 0x80},        {i32, 0x80000000},  {i64, 1ULL << 63U}, {i64, ~0ULL},
      {u32, 0xffffffff}, {u64, ~0ULL}};
  const EmulatedArray<std::uint64_t> out(emulator(), constants.size());
  emulate(emulator(), constants_kernel(constants)).launch(grid(1, 32), out.data());
  for (std::size_t number = 0; number < constants.size(); ++number) {
    CHECK(out[number] == constants[number].bits);
  }
}

}  // namespace
}  // namespace kiln::test
