// Every elementwise operation and cast, on every dtype. The interpreter works in higher precision,
// and the comparison allows 1 ulp in a small float, 4 in f32 and f64, and none where it is exact.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cmath>

#include "base/dtype.hpp"
#include "ir/interpreter/interpreter.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

/// A call of each primitive of one operand that is held to an ulp bound, so a new one is tested
/// too.
void add_approximate_functions(std::vector<std::string>& results) {
  for (int number = 0; number < ir::kElementOpCount; ++number) {
    const auto op = static_cast<ir::ElementOp>(number);
    if (ir::arity_of(op) == 1 && !ir::is_exactly_rounded(op) && ir::accepts(op, f64)) {
      results.push_back(fmt::format("{}(x)", ir::name_of(op)));
    }
  }
}

std::vector<std::string> operations_on(DType dtype) {
  std::vector<std::string> results;
  add_each(results, "astype(x, {})",
           "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 f8e4m3 f8e5m2");
  add_each(results, "x {} y", "+ * == != < <=");
  add_each(results, "{}(x, y)", "maximum minimum");
  results.emplace_back("where(x < y, y, x)");
  if (!is_float(dtype)) {
    add_each(results, "x {} y", "& | ^");
    results.emplace_back("~x");
  }
  if (dtype != boolean) {
    add_each(results, "x {} y", "- // % **");
    add_each(results, "{}(x)", "negative abs sign");
    results.emplace_back("fmod(x, y)");
    results.push_back(
        fmt::format("bitcast(where(x == x, x, 0), {})", dtype_name(unsigned_of(dtype))));
  }
  if (is_integer(dtype)) {
    add_each(results, "x {} y", "<< >>");
    add_each(results, "x {} 7", "// %");  // A constant divisor takes another path.
  }
  if (is_float(dtype)) {
    add_each(results, "{}(x)", "floor ceil round sqrt isnan isinf");
    add_approximate_functions(results);
    results.insert(results.end(), {"x / y", "x / 3", "arctan2(x, y)"});
  }
  return results;
}

/// Random pairs, then each pair of special values, then, for a narrow dtype, each `x` that there
/// is.
Arrays operand_pairs(DType dtype) {
  const std::vector<Scalar> special = special_values(dtype);
  const std::int64_t patterns =
      dtype == boolean || dtype_bits(dtype) > 16 ? 0 : 1 << dtype_bits(dtype);
  std::int64_t next = 4001;
  const Sizes shape = {next + std::ssize(special) * std::ssize(special) + patterns};
  Random random(static_cast<std::uint64_t>(dtype));
  HostArray x = random.array(dtype, shape, Values::wide);
  HostArray y = random.array(dtype, shape, Values::wide);
  for (const Scalar left : special) {
    for (const Scalar right : special) {
      x.set(next, left);
      y.set(next++, right);
    }
  }
  for (std::int64_t bits = 0; bits < patterns; ++bits) {
    x.set(next++, {dtype, static_cast<std::uint64_t>(bits)});
  }
  return {x, y};
}

TEST_CASE("every operation and cast on every dtype") {
  for (int number = 0; number < static_cast<int>(i4); ++number) {
    const auto dtype = static_cast<DType>(number);
    const Program program(listed_program(fmt::format("x: {0}[N], y: {0}[N]", dtype_name(dtype)),
                                         operations_on(dtype)));
    CHECK(program.check(operand_pairs(dtype)).undetermined == 0);
  }
}

// Random bits are mostly huge or tiny, and an approximation is at its worst in between.
TEST_CASE("functions keep their ulp bounds at moderate sizes" * doctest::test_suite("large")) {
  std::vector<std::string> results = {"abs(x) ** y", "arctan2(x, y)", "sqrt(x)"};
  add_approximate_functions(results);
  Random random(3);
  for (const auto& [dtype, size] : {std::pair{f32, 200'000}, {f64, 50'000}}) {
    HostArray x = random.array(dtype, {size});
    for (std::int64_t offset = 0; offset < size; ++offset) {
      const auto exponent = static_cast<int>(random.between(-8, 8));
      x.set(offset, Scalar::from_double(dtype, std::ldexp(x.get(offset).to_double(), exponent)));
    }
    const Program program(
        listed_program(fmt::format("x: {0}[N], y: {0}[N]", dtype_name(dtype)), results));
    CHECK(program.check({x, random.array(dtype, {size})}).undetermined == 0);
  }
}

TEST_CASE("i4 is packed, to an odd length too") {
  Program("x: i8[R, 7]", "astype(x, i4), astype(x.T, i4)").check_random({{"R", 75}}, Values::wide);
}

TEST_CASE("i4 is unpacked from either half of a byte") {
  Program program("w: i4[R, 66], s: bf16[R, 1]",
                  "astype(w, bf16) * s, astype(w[:, 1::3], i8), astype(w.T, f32)");
  program.check_random({{"R", 37}}, Values::wide);
}

TEST_CASE("activations") {
  std::vector<std::string> results;
  for (const char* operand : {"a", "b", "c", "d"}) {
    add_each(results, fmt::format("{{}}({})", operand), "relu sigmoid silu gelu");
    results.push_back(fmt::format("gelu({}, approximate='tanh')", operand));
  }
  Program program(listed_program("a: f16[N], b: bf16[N], c: f32[N], d: f64[N]", results));
  program.check_random({{"N", 5003}});
  program.check_random({{"N", 5003}}, Values::wide);
}

TEST_CASE("constants reach the kernel bit for bit") {
  const std::vector<double> constants = {1.0 / 3, NAN,   INFINITY, -INFINITY,
                                         -0.0,    1e-40, 5e-324,   6e-8};
  const std::string text = R"(
def pick(i: i32[8], x):
    low = where(i == 0, x * (1 / 3), where(i == 1, x * nan, where(i == 2, x * inf, x * -inf)))
    high = where(i == 4, x * -0.0, where(i == 5, x * 1e-40, where(i == 6, x * 5e-324, x * 6e-8)))
    return where(i < 4, low, high)

def f(i: i32[8], a: f16[8], b: bf16[8], c: f32[8], d: f64[8]):
    return pick(i, a), pick(i, b), pick(i, c), pick(i, d)
)";
  Arrays inputs = {array_of(i32, {0, 1, 2, 3, 4, 5, 6, 7})};
  Arrays expected;
  for (const DType dtype : {f16, bf16, f32, f64}) {
    inputs.push_back(filled(dtype, {8}, 1));
    expected.push_back(array_of(dtype, constants));
  }
  Program(text).expect(inputs, expected);
}

TEST_CASE("integer division floors, and never traps") {
  constexpr double kLowest = -0x1p31;
  Program("a: i32[6], b: i32[6]", "a // b, a % b")
      .expect({array_of(i32, {-7, 7, -7, 7, 5, kLowest}), array_of(i32, {2, 2, -2, -2, 0, -1})},
              {array_of(i32, {-4, 3, 3, -4, 0, kLowest}), array_of(i32, {1, 1, -1, -1, 0, 0})});
}

TEST_CASE("a cast inside a kernel is honoured") {
  const Outcome outcome = Program("x: f32[1]", "astype(astype(x, bf16), f32)")
                              .expect({array_of(f32, {1.00390625})}, {array_of(f32, {1.0})});
  CHECK(outcome.launches == 1);
}

TEST_CASE("numbers are passed by value or in a tensor") {
  Program program("x: f32[N], a: f32, b: i64, c: bool, d: bf16, e: u8, g: f64",
                  "where(c, x * a, x + d) + b, a * 2, astype(x, f64) * g + e, b * N");
  for (const bool by_value : {true, false}) {
    program.check_random({{"N", 130}}, Values::ordinary, {.by_value = by_value});
  }
}

TEST_CASE("fast_math stays close") {
  Program program("x: f32[N], y: f32[N]", "exp(x) * y + tanh(y), x / (abs(y) + 1), sqrt(abs(x))",
                  {.fast_math = true});
  program.check_random({{"N", 1001}});
}

TEST_CASE("random numbers") {
  Program program("seed: i64, x: f32[N]",
                  "random_uniform(seed, (N, 3)), random_uniform(seed, (N, 3), bf16), "
                  "random_uniform(seed, (N, 3), f64), random_normal(seed, (N, 3))");
  const Outcome outcome = program.check({scalar_of(i64, -0x1p40), filled(f32, {3001}, 0)});
  const Arrays uniform(outcome.results.begin(), outcome.results.end() - 1);
  Arrays expected = ir::interpret(program.graph(), outcome.inputs).outputs;
  expected.pop_back();
  check_identical(expected, uniform);

  // Philox4x32-10's published first word for a key and a counter of zero.
  const Outcome zero = program.check({scalar_of(i64, 0), filled(f32, {3001}, 0)});
  CHECK(zero.results[0].get(0).to_double() == std::ldexp(0x6627e8d5 >> 8, -24));
}

}  // namespace
}  // namespace kiln::test
