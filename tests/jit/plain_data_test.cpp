#include <doctest/doctest.h>

#include <limits>

#include "base/formula.hpp"
#include "base/layout.hpp"
#include "kiln/error.hpp"
#include "tests/support/arrays.hpp"

namespace kiln::test {
namespace {

using Op = Formula::Op;

// The stride of `axis` as a kernel would work it out from `layout`.
std::int64_t stride_by_rule(const Layout& layout, const Sizes& shape, const Sizes& strides,
                            int axis) {
  const std::int8_t rule = layout.rules[axis];
  if (rule >= 0) {
    return shape[rule] * stride_by_rule(layout, shape, strides, rule);
  }
  return rule == Layout::kFree ? strides[axis] : rule == Layout::kUnit ? 1 : 0;
}

}  // namespace

TEST_CASE("a layout's rules give back the strides") {
  Random random(1);
  int related = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Sizes shape(random.between(0, 4));
    Sizes strides;
    for (std::int64_t& size : shape) {
      size = random.between(1, 3);
      strides.push_back(random.pick({-6, -3, -2, -1, 0, 1, 1, 2, 3, 4, 6, 9}));
    }
    const Layout layout = Layout::of(shape, strides, nullptr);
    const Sizes dense = ir::dense_strides(shape);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const std::int64_t stride =
          layout.dense ? dense[axis] : stride_by_rule(layout, shape, strides, axis);
      CHECK((shape[axis] == 1 || stride == strides[axis]));
      related += !layout.dense && layout.rules[axis] >= 0 ? 1 : 0;
    }
  }
  CHECK(related > 50);
}

TEST_CASE("a layout is the most specific class") {
  alignas(kVectorAlignment) const std::array<float, 2> memory = {};
  const auto layout_of = [&](const Sizes& shape, const Sizes& strides) {
    return Layout::of(shape, strides, memory.data());
  };
  CHECK(layout_of({4, 1, 5}, {5, 99, 1}) == Layout{});
  CHECK(layout_of({4, 0, 5}, {1, 2, 3}) == Layout{});
  CHECK(layout_of({4, 5}, {1, 4}) == Layout{.dense = false, .rules = {Layout::kUnit, 0}});
  CHECK(layout_of({4, 5}, {6, 1}) == layout_of({40, 50}, {64, 1}));
  CHECK(!Layout::of({}, {}, &memory[1]).aligned);
}

TEST_CASE("formulas floor, run at any depth and refuse overflow") {
  const Sizes symbols = {-7, std::numeric_limits<std::int64_t>::max()};
  const auto with_two = [&](int symbol, Op op) {
    return Formula{{{Op::symbol, symbol}, {Op::constant, 2}, {op}}}.evaluate(symbols);
  };
  CHECK(with_two(0, Op::add) == -5);
  CHECK(with_two(0, Op::multiply) == -14);
  CHECK(with_two(0, Op::floor_div) == -4);
  CHECK(with_two(0, Op::floor_mod) == 1);
  CHECK(with_two(0, Op::min) == -7);
  CHECK(with_two(0, Op::max) == 2);
  CHECK_THROWS_AS(with_two(1, Op::add), Error);
  CHECK_THROWS_AS(with_two(1, Op::multiply), Error);
  CHECK_THROWS_AS(with_two(2, Op::add), Error);

  Formula deep = {std::vector<Formula::Step>(500, {Op::constant, 3})};
  CHECK_THROWS_AS(deep.evaluate({}), Error);
  deep.steps.insert(deep.steps.end(), 499, {Op::add});
  CHECK(deep.evaluate({}) == 1500);
}

}  // namespace kiln::test
