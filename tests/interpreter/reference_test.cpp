// The interpreter, through program text, against NumPy and PyTorch.
#include <doctest/doctest.h>

#include <cmath>

#include "base/dtype.hpp"
#include "ir/interpreter/compare.hpp"
#include "ops/program_text.hpp"
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

Arrays interpret(const FixtureGroup& group) {
  return ir::interpret(ops::parse_program(group.program(), group.name), group.arguments).outputs;
}

/// The gap between the magnitude of `value` and the next one up, in `dtype`.
double ulp_of(DType dtype, double value) {
  const Scalar magnitude = Scalar::from_double(dtype, std::abs(value));
  return Scalar{dtype, magnitude.bits + 1}.to_double() - magnitude.to_double();
}

/// The references' primitives are good to 1 ulp, and rsqrt to 2. A composition's terms may cancel,
/// so its error is measured at the size of those terms, which is about 1.
void check_close(const FixtureCase& reference, const HostArray& actual) {
  const HostArray& expected = reference.expected;
  REQUIRE(actual.dtype == expected.dtype);
  REQUIRE(actual.shape == expected.shape);
  for (std::int64_t offset = 0; offset < expected.size(); ++offset) {
    const double want = expected.get(offset).to_double();
    const double got = actual.get(offset).to_double();
    const double allowed = reference.check == "ulps"
                               ? (is_small_float(actual.dtype) ? 1 : 2) * ulp_of(actual.dtype, want)
                               : 8 * ulp_of(actual.dtype, std::max(std::abs(want), 1.0));
    const bool agrees =
        got == want || (std::isnan(got) && std::isnan(want)) || std::abs(got - want) <= allowed;
    CHECK_MESSAGE(agrees, "element ", offset, " is ", got, ", expected ", want);
  }
}

/// Returns how many cases the file has.
std::size_t check_fixtures(const std::string& name) {
  std::size_t checked = 0;
  for (const FixtureGroup& group : load_fixtures(name)) {
    const Arrays results = interpret(group);
    for (std::size_t number = 0; number < results.size(); ++number, ++checked) {
      const FixtureCase& reference = group.cases[number];
      INFO(group.name, ": ", reference.expression);
      if (reference.check == "exact") {
        check_identical({reference.expected}, {results[number]});
      } else {
        check_close(reference, results[number]);
      }
    }
  }
  return checked;
}

TEST_CASE("values, dtypes and shapes are the references'") {
  CHECK(check_fixtures("operations") > 900);
}

TEST_CASE("convolution, group norm and adaptive pooling are PyTorch's") {
  CHECK(check_fixtures("convolution") > 25);
}

TEST_CASE("attention is PyTorch's") {
  CHECK(check_fixtures("attention") > 12);
}

TEST_CASE("compositions are within twice PyTorch's error") {
  for (const FixtureGroup& group : load_fixtures("accuracy")) {
    group.check_accuracy(interpret(group));
  }
}

}  // namespace
}  // namespace kiln::test
