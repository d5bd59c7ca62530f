#include "ir/interpreter/compare.hpp"

#include <fmt/core.h>

#include <limits>

#include "base/error.hpp"
#include "ir/interpreter/bounds.hpp"

namespace kiln::ir {
namespace {

std::string text_of(const Sizes& sizes) {
  return to_string(Indices(sizes.begin(), sizes.end()));
}

std::string text_of(Scalar value) {
  if (value.dtype == f64) {
    return fmt::format("{}", value.to_double());
  }
  if (is_float(value.dtype)) {
    return fmt::format("{}", static_cast<float>(value.to_double()));
  }
  return value.dtype == u64 ? std::to_string(value.bits) : std::to_string(value.to_integer());
}

std::string describe_element(const Bounded& expected, const HostArray& actual,
                             std::int64_t offset) {
  Sizes position = dense_strides(actual.shape);
  for (int axis = 0; axis < actual.rank(); ++axis) {
    position[axis] = offset / position[axis] % actual.shape[axis];
  }
  std::string text =
      fmt::format("{} is {}, expected {}", text_of(position), text_of(actual.get(offset)),
                  text_of(expected.value().get(offset)));
  if (expected.low().get(offset) != expected.high().get(offset)) {
    text += fmt::format(" (from {} to {})", text_of(expected.low().get(offset)),
                        text_of(expected.high().get(offset)));
  }
  return text;
}

template <class Number>
bool holds(Interval<Number> bounds, Number value) {
  if (bounds.is_point()) {
    return std::isnan(bounds.low)
               ? std::isnan(value)
               : value == bounds.low && std::signbit(value) == std::signbit(bounds.low);
  }
  return bounds.low <= value && value <= bounds.high;
}

/// Counts the differences, and returns the offset of the worst one, or -1.
template <class Number>
std::int64_t tally(const Bounded& expected, const HostArray& actual, Comparison& comparison) {
  std::int64_t worst = -1;
  std::pair<bool, double> worst_rank = {false, 0};  // Any mismatch outranks any allowed error.
  const auto tally_one = [&](std::int64_t offset, Number got, Number want, Number low,
                             Number high) {
    const Interval<Number> bounds{low, high};
    if (!bounds.is_point()) {
      comparison.must_be_exact = false;
      if (std::is_integral_v<Number> ? expected.is_undetermined(offset) : bounds.is_unbounded()) {
        ++comparison.undetermined;
        return;
      }
    }
    const bool wrong = !holds(bounds, got);
    comparison.mismatches += wrong ? 1 : 0;
    double error = std::abs(static_cast<double>(got) - static_cast<double>(want));
    if (std::isfinite(error)) {
      comparison.max_error = std::max(comparison.max_error, error);
    } else {
      error = wrong ? std::numeric_limits<double>::infinity() : 0;
    }
    if (std::pair(wrong, error) > worst_rank) {
      worst_rank = {wrong, error};
      worst = offset;
    }
  };
  for_each_element<Number>(actual.size(), tally_one, actual, expected.value(), expected.low(),
                           expected.high());
  return worst;
}

Comparison compare_with_bounds(const Bounded& expected, const HostArray& actual) {
  const HostArray& value = expected.value();
  if (actual.dtype != value.dtype || actual.shape != value.shape) {
    return {.agrees = false,
            .mismatches = value.size(),
            .report =
                fmt::format("the result is {}{}, expected {}{}", dtype_name(actual.dtype),
                            text_of(actual.shape), dtype_name(value.dtype), text_of(value.shape))};
  }
  Comparison comparison;
  const std::int64_t worst = with_number_type(value.dtype, [&]<class Number>(Number) {
    return tally<Number>(expected, actual, comparison);
  });
  comparison.agrees = comparison.mismatches == 0;
  if (!comparison.agrees) {
    comparison.report =
        fmt::format("{} of {} elements are wrong; the worst: {}", comparison.mismatches,
                    value.size(), describe_element(expected, actual, worst));
  } else if (worst >= 0) {
    comparison.report = "within bounds; the furthest: " + describe_element(expected, actual, worst);
  } else {
    comparison.report = "identical";
  }
  if (comparison.undetermined > 0) {
    comparison.report +=
        fmt::format("; {} of {} elements depend too much on rounding to be checked",
                    comparison.undetermined, value.size());
  }
  return comparison;
}

}  // namespace

std::vector<Comparison> compare_with_interpreter(const Graph& graph,
                                                 std::span<const HostArray> inputs,
                                                 std::span<const HostArray> results,
                                                 bool fast_math) {
  ensure(results.size() == graph.outputs.size(), "each output needs one result to compare");
  Evaluator evaluator(graph, inputs);
  const auto bound_node = [&](const Node& node, BoundedOperands operands) {
    return bound(evaluator, node, operands, fast_math);
  };
  std::vector<Comparison> comparisons;
  for (const Bounded& expected : propagate<Bounded>(graph, bound_node)) {
    comparisons.push_back(compare_with_bounds(expected, results[comparisons.size()]));
  }
  return comparisons;
}

Comparison compare_exactly(const HostArray& expected, const HostArray& actual) {
  return compare_with_bounds(Bounded(expected), actual);
}

}  // namespace kiln::ir
