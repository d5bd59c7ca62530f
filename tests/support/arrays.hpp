// Arrays for tests: literal ones, and seeded random ones that are the same on every machine.
#pragma once

#include <cstdint>
#include <iterator>
#include <random>
#include <vector>

#include "ir/interpreter/host_array.hpp"

namespace kiln::test {

using ir::HostArray;
using ir::Sizes;

/// Each of `values`, cast to `dtype`.
HostArray array_of(DType dtype, const std::vector<double>& values);
HostArray array_of(DType dtype, const Sizes& shape, const std::vector<double>& values);

HostArray filled(DType dtype, const Sizes& shape, double value);
HostArray scalar_of(DType dtype, double value);

/// The values at which operations most often go wrong: zeros, extremes, denormals, ties and NaN.
std::vector<Scalar> special_values(DType dtype);

enum class Values : std::uint8_t {
  ordinary,  ///< Floats around -2 to 2, and integers up to 100 in magnitude.
  whole,     ///< From -4 to 4, so that there are ties, and sums of floats are exact in any order.
  signs,     ///< -1 and 1, so that products are exact too.
  wide,      ///< Any bits, ordinary values and special ones, mixed.
};

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  /// Both ends are included.
  std::int64_t between(std::int64_t least, std::int64_t most);
  bool one_in(std::int64_t count) { return between(1, count) == 1; }

  template <class Choices>
  auto pick(const Choices& choices) {
    return *std::next(std::begin(choices), between(0, std::ssize(choices) - 1));
  }

  template <class Choice>
  Choice pick(std::initializer_list<Choice> choices) {
    return pick<std::initializer_list<Choice>>(choices);
  }

  HostArray array(DType dtype, const Sizes& shape, Values values = Values::ordinary);
  HostArray integers(DType dtype, const Sizes& shape, std::int64_t least, std::int64_t most);

 private:
  Scalar ordinary(DType dtype);
  Scalar any_bits(DType dtype);

  std::mt19937_64 engine_;
};

}  // namespace kiln::test
