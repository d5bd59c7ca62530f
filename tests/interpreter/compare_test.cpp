// The comparison must pass what the rules for numbers allow, and nothing much more.
#include "ir/interpreter/compare.hpp"

#include <doctest/doctest.h>

#include <cmath>

#include "kiln/error.hpp"
#include "ops/program_text.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

/// A program of one result, whose right answer a test can spoil.
class Subject {
 public:
  Subject(std::string_view parameters, std::string_view expression, Arrays inputs)
      : graph_(ops::parse_program(one_line_program(parameters, expression), "test.kiln")),
        inputs_(std::move(inputs)),
        right_(ir::interpret(graph_, inputs_).outputs[0]) {}

  ir::Comparison compare(const HostArray& result) const {
    return ir::compare_with_interpreter(graph_, inputs_, {&result, 1})[0];
  }

  ir::Comparison with_value(std::int64_t offset, double value) const {
    return with(offset, Scalar::from_double(right_.dtype, value));
  }

  ir::Comparison with_ulps(std::int64_t offset, int ulps) const {
    return with(offset, {right_.dtype, right_.get(offset).bits + ulps});
  }

  double right(std::int64_t offset) const { return right_.get(offset).to_double(); }

 private:
  ir::Comparison with(std::int64_t offset, Scalar value) const {
    HostArray result = right_;
    result.set(offset, value);
    return compare(result);
  }

  ir::Graph graph_;
  Arrays inputs_;
  HostArray right_;
};

TEST_CASE("exactly rounded operations allow nothing") {
  const Subject subject("x: f32[2, 2]", "x * x / 3", {array_of(f32, {2, 2}, {0, 2, 3, NAN})});
  CHECK(subject.with_ulps(1, 0).agrees);
  CHECK(subject.with_ulps(1, 0).must_be_exact);
  CHECK(subject.with_value(3, -NAN).agrees);
  CHECK_FALSE(subject.with_ulps(1, 1).agrees);
  CHECK_FALSE(subject.with_value(0, -0.0).agrees);
  CHECK_FALSE(subject.with_value(3, 1).agrees);
  CHECK_FALSE(subject.compare(filled(f32, {4}, 0)).agrees);
  CHECK(subject.with_value(2, 5).report ==
        "1 of 4 elements are wrong; the worst: [1, 0] is 5, expected 3");
}

TEST_CASE("64-bit integers are compared to the last bit") {
  CHECK_FALSE(Subject("x: i64[1]", "x + 1", {array_of(i64, {0x1p62})}).with_ulps(0, 1).agrees);
}

TEST_CASE("a function has 4 ulp in f32 and 1 in bf16, but none at infinity") {
  const Subject single("x: f32[2]", "exp(x)", {array_of(f32, {0.3, 100})});
  CHECK(single.with_ulps(0, 4).agrees);
  CHECK(single.with_ulps(0, -4).agrees);
  CHECK_FALSE(single.with_ulps(0, 5).agrees);
  CHECK_FALSE(single.with_ulps(1, -1).agrees);
  CHECK_FALSE(single.with_value(0, NAN).agrees);
  const Subject half("x: bf16[1]", "exp(x)", {array_of(bf16, {0.3})});
  CHECK(half.with_ulps(0, 1).agrees);
  CHECK_FALSE(half.with_ulps(0, 2).agrees);
}

TEST_CASE("a sum may be reordered, but may not lose an element") {
  const HostArray x = Random(1).array(f32, {20000});
  const Subject subject("x: f32[20000]", "sum(x)", {x});
  float in_order = 0;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    in_order += static_cast<float>(x.get(i).to_double());
  }
  CHECK(subject.with_value(0, in_order).agrees);
  CHECK_FALSE(subject.with_value(0, in_order - 1).agrees);

  const Subject whole("x: f32[20000]", "sum(x)", {filled(f32, {20000}, 3)});
  CHECK_FALSE(whole.with_ulps(0, 1).agrees);
}

TEST_CASE("a scatter may round once for each term that meets in an element, and no more") {
  constexpr std::int64_t kTerms = 20000;
  HostArray positions = filled(i64, {kTerms + 1}, 0);
  positions.set(kTerms, Scalar::from_integer(i64, 1));
  const Subject subject("x: f32[2], i: i64[N], v: f32[N]", "scatter_add(x, 0, i, v)",
                        {filled(f32, {2}, 0.5), positions, filled(f32, {kTerms + 1}, 0.1)});
  float in_order = 0.5F;
  for (std::int64_t i = 0; i < kTerms; ++i) {
    in_order += 0.1F;
  }
  REQUIRE(std::abs(in_order - subject.right(0)) > 0.1);
  CHECK(subject.with_value(0, in_order).agrees);
  CHECK_FALSE(subject.with_value(0, subject.right(0) * (1 + 1.1 * kTerms * 0x1p-24)).agrees);
  CHECK_FALSE(subject.with_ulps(1, 4).agrees);
}

TEST_CASE("a matmul near the largest f64 keeps its bound") {
  const Subject subject("a: f64[1, 2], b: f64[2, 1]", "a @ b",
                        {array_of(f64, {1, 2}, {1e308, 1e307}), array_of(f64, {2, 1}, {1.1, 0.3})});
  CHECK(subject.with_ulps(0, 0).agrees);
  CHECK(subject.with_ulps(0, 1).agrees);
  CHECK_FALSE(subject.with_ulps(0, 8).agrees);
  CHECK_FALSE(subject.with_value(0, NAN).agrees);
}

TEST_CASE("each element has a bound of its own") {
  const Subject subject("x: f32[3]", "softmax(x)", {array_of(f32, {0, 30, 1})});
  CHECK(subject.with_ulps(0, 2).agrees);
  CHECK_FALSE(subject.with_value(0, subject.right(0) * 1.0001).agrees);
}

TEST_CASE("cancellation widens a bound") {
  const Subject subject("x: f32[1]", "exp(x) - 1", {array_of(f32, {1e-4})});
  CHECK(subject.with_value(0, subject.right(0) + 0x1p-23).agrees);
  CHECK_FALSE(subject.with_value(0, subject.right(0) + 0x1p-19).agrees);
}

TEST_CASE("only a near tie leaves a position undetermined") {
  const Subject subject("x: f32[2, 2]", "argmax(exp(x), axis=1)",
                        {array_of(f32, {2, 2}, {1, 1.0000001, 1, 2})});
  CHECK(subject.with_value(0, 0).agrees);
  CHECK(subject.with_value(0, 0).undetermined == 1);
  CHECK_FALSE(subject.with_value(1, 0).agrees);
}

TEST_CASE("a pole within rounding leaves an element undetermined") {
  const Subject subject("x: f32[2]", "1 / (exp(x) - 1)", {array_of(f32, {1e-7, 1})});
  CHECK(subject.with_value(0, -INFINITY).agrees);
  CHECK_FALSE(subject.with_value(1, 0.5821).agrees);
}

TEST_CASE("the interpreter refuses arguments that do not suit the program") {
  const ir::Graph graph =
      ops::parse_program(one_line_program("x: f32[N], y: f32[N]", "max(x + y)"), "test.kiln");
  const auto run = [&](const Arrays& inputs) { return ir::interpret(graph, inputs); };
  CHECK_THROWS_WITH_AS(run({filled(f32, {2}, 0), filled(f32, {3}, 0)}),
                       "'y' must be f32[N], but is f32[3]", Error);
  CHECK_THROWS_AS(run({filled(f32, {2}, 0), filled(f16, {2}, 0)}), Error);
  CHECK_THROWS_AS(run({filled(f32, {2}, 0)}), Error);
  CHECK_THROWS_WITH_AS(run({filled(f32, {0}, 0), filled(f32, {0}, 0)}),
                       doctest::Contains("empty axis"), Error);
}

}  // namespace
}  // namespace kiln::test
