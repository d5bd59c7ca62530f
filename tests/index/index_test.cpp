#include "ir/index.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "kiln/error.hpp"

namespace kiln::ir {
namespace {

constexpr int kSamples = 24;
using Samples = std::array<std::int64_t, kSamples>;

// An expression beside its value at each sample point, which is computed without the algebra.
struct Sampled {
  Index index;
  Samples values;
};

std::int64_t reference_floor_div(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(std::floor(static_cast<long double>(a) / b));
}

class RandomExpressions {
 public:
  explicit RandomExpressions(unsigned seed) : random_(seed) {
    for (const char* name : {"M", "N"}) {
      Sampled symbol = {Index::symbol(name)};
      std::ranges::generate(symbol.values, [&] { return draw(1, 9); });
      leaves_.push_back(symbol);
    }
    for (int i = 0; i < 3; ++i) {
      const Sampled extent = positive();
      Sampled variable = {Index::variable(extent.index)};
      for (int s = 0; s < kSamples; ++s) {
        variable.values[s] = draw(0, 2) == 0 ? extent.values[s] - 1 : draw(0, extent.values[s] - 1);
      }
      leaves_.push_back(variable);
    }
  }

  Sampled expression(int depth) {
    if (depth == 0) {
      return draw(0, 4) == 0 ? constant(draw(-9, 9)) : leaves_[draw(0, 4)];
    }
    const Sampled a = expression(depth - 1);
    switch (draw(0, 8)) {
      case 0:
        return difference(a, expression(depth - 1));
      case 1:
        return times(a, positive());
      case 2:
        return quotient(a, positive());
      case 3:
        return remainder(a, positive());
      case 4:
        return extreme(a, expression(depth - 1));
      case 5:
        return digits(a);
      case 6:
        return sum(times(a, positive()), expression(0));
      default:
        return sum(a, expression(depth - 1));
    }
  }

  std::int64_t value(const Index& index, int sample) const {
    return evaluate(index, [&](const Atom& atom) {
      return std::ranges::find_if(leaves_,
                                  [&](const Sampled& leaf) {
                                    return leaf.index.atom() != nullptr &&
                                           compare(*leaf.index.atom(), atom) == 0;
                                  })
          ->values[sample];
    });
  }

  const Sampled& leaf(int number) const { return leaves_[number]; }

 private:
  std::int64_t draw(std::int64_t low, std::int64_t high) {
    return std::uniform_int_distribution<std::int64_t>(low, high)(random_);
  }

  static Sampled constant(std::int64_t value) {
    Sampled result = {value};
    result.values.fill(value);
    return result;
  }

  template <class Function>
  static Sampled zip(Index index, const Sampled& a, const Sampled& b, Function function) {
    Sampled result = {std::move(index)};
    std::ranges::transform(a.values, b.values, result.values.begin(), function);
    return result;
  }

  static Sampled sum(const Sampled& a, const Sampled& b) {
    return zip(a.index + b.index, a, b, std::plus());
  }

  static Sampled difference(const Sampled& a, const Sampled& b) {
    return zip(a.index - b.index, a, b, std::minus());
  }

  static Sampled times(const Sampled& a, const Sampled& b) {
    return zip(a.index * b.index, a, b, std::multiplies());
  }

  static Sampled quotient(const Sampled& a, const Sampled& b) {
    return zip(floor_div(a.index, b.index), a, b, reference_floor_div);
  }

  static Sampled remainder(const Sampled& a, const Sampled& b) {
    return zip(floor_mod(a.index, b.index), a, b,
               [](std::int64_t x, std::int64_t y) { return x - y * reference_floor_div(x, y); });
  }

  Sampled extreme(const Sampled& a, const Sampled& b) {
    return draw(0, 1) == 0 ? zip(min(a.index, b.index), a, b, std::ranges::min)
                           : zip(max(a.index, b.index), a, b, std::ranges::max);
  }

  // What a reshape and its inverse make.
  Sampled digits(const Sampled& a) {
    const Sampled base = positive();
    const Sampled high = quotient(a, base);
    return sum(times(draw(0, 1) == 0 ? high : remainder(high, positive()), base),
               remainder(a, base));
  }

  Sampled positive() {
    const Sampled& symbol = leaves_[draw(0, 1)];
    switch (draw(0, 6)) {
      case 0:
        return symbol;
      case 1:
        return times(symbol, constant(draw(2, 4)));
      case 2:
        return sum(symbol, constant(draw(1, 3)));
      case 3:
        return times(symbol, leaves_[0]);
      default:
        return constant(std::array{1, 2, 3, 4, 4, 6, 8, 8, 12, 16}[draw(0, 9)]);
    }
  }

  std::mt19937 random_;
  std::vector<Sampled> leaves_;
};

TEST_CASE("random expressions keep their value, range and sign") {
  for (unsigned seed = 0; seed < 6000; ++seed) {
    RandomExpressions source(seed);
    const Sampled sampled = source.expression(1 + static_cast<int>(seed % 4));
    const Range range = sampled.index.range();
    const bool non_negative = provably_non_negative(sampled.index);
    bool right = true;
    for (int s = 0; s < kSamples; ++s) {
      const std::int64_t expected = sampled.values[s];
      right = right && source.value(sampled.index, s) == expected && range.min <= expected &&
              expected <= range.max && (!non_negative || expected >= 0);
    }
    REQUIRE_MESSAGE(right, "seed ", seed, ": ", sampled.index.to_string());
  }
}

TEST_CASE("substituting a variable's value keeps the expression's value") {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    RandomExpressions source(seed);
    const Sampled sampled = source.expression(3);
    const Sampled& variable = source.leaf(2 + static_cast<int>(seed % 3));
    const Index fixed =
        substitute(sampled.index, Indices{variable.index}, Indices{variable.values[0]});
    REQUIRE(!depends_on(fixed, variable.index));
    REQUIRE_MESSAGE(source.value(fixed, 0) == sampled.values[0], "seed ", seed);
  }
}

TEST_CASE("a reshape and its inverse leave no division") {
  const Index m = Index::symbol("M");
  const Index n = Index::symbol("N");
  for (const Indices& shape : {Indices{5, 7, 3}, Indices{m, 12, 64}, Indices{m, n, 8},
                               Indices{4, m, 1, n}, Indices{m, n + 1}}) {
    CAPTURE(to_string(shape));
    const Index offset = Index::variable(product(shape));
    CHECK(flatten(unflatten(offset, shape), shape) == offset);

    Indices position;
    for (const Index& size : shape) {
      position.push_back(Index::variable(size));
    }
    CHECK(to_string(unflatten(flatten(position, shape), shape)) == to_string(position));
  }
}

TEST_CASE("a vector's lanes come out of a division by a multiple of its width") {
  const Index vector = Index::variable(Index::symbol("N"));
  const Index lane = Index::variable(8);
  CHECK(floor_div(8 * vector + lane, 64) == floor_div(vector, 8));
  CHECK(floor_mod(8 * vector + lane, 64) == 8 * floor_mod(vector, 8) + lane);
  CHECK(stride_of(floor_mod(8 * vector + lane, 64), lane) == Index(1));
  CHECK(!stride_of(floor_mod(8 * vector + lane, 60), lane));
}

TEST_CASE("a size that is clamped again and again stays short") {
  const Index n = Index::symbol("N");
  Index size = n;
  for (int step = 0; step < 1000; ++step) {
    size = max(size - 2, 0);
  }
  CHECK(size == max(n - 2000, 0));
}

TEST_CASE("expressions print as Python") {
  const Index n = Index::symbol("N");
  CHECK(floor_div(n + 1, 2).to_string() == "(N + 1) // 2");
  CHECK((3 - 2 * floor_mod(n, 4)).to_string() == "-2 * (N % 4) + 3");
  CHECK(max(n - 2, 0).to_string() == "max(N - 2, 0)");
}

TEST_CASE("overflow is an error") {
  CHECK_THROWS_AS(Index(std::int64_t{1} << 62) * Index::symbol("N") * 4, Error);
}

TEST_CASE("a comparison whose difference overflows proves nothing, and is no error") {
  const Index far_below = Index::symbol("N") + Range().min;
  CHECK(!provably_less(far_below, 0));
  const auto five = [](const Atom& /*symbol*/) { return 5; };
  CHECK(evaluate(min(far_below, 0), five) == Range().min + 5);
  CHECK(evaluate(max(far_below, 0), five) == 0);
}

}  // namespace
}  // namespace kiln::ir
