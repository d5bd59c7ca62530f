#include <limits>
#include <numbers>
#include <utility>

#include "ir/interpreter/bounds.hpp"

namespace kiln::ir {
namespace {

using enum ElementOp;

constexpr double kSmallestNormal = std::numeric_limits<float>::min();

/// How far one operation may stray from the rounded true result.
struct Allowance {
  std::uint64_t ulps = 0;
  double absolute = 0;
};

Allowance allowance_of(ElementOp op, DType dtype, bool fast_math) {
  if (!is_float(dtype)) {
    return {};
  }
  if (op == fast_exp2 || op == fast_reciprocal) {
    return {.ulps = 16, .absolute = kSmallestNormal};
  }
  const bool small = is_small_float(dtype);
  if (!is_exactly_rounded(op)) {
    // The hardware's own approximations are good to 2^-11 at worst, or 2^-21 absolute near a root.
    return fast_math ? Allowance{.ulps = small ? 2U : 1U << 13, .absolute = 0x1p-20}
                     : Allowance{.ulps = small ? 1U : 4U};
  }
  const bool rounds =
      op == sqrt || op == fma || op == add || op == subtract || op == multiply || op == divide;
  return fast_math && rounds ? Allowance{.ulps = small ? 1U : 2U, .absolute = kSmallestNormal}
                             : Allowance{};
}

/// Moves each finite element up or down by `allowance`. Its ulps reach neither infinity nor past 0.
void move_outward(HostArray& end, bool up, Allowance allowance) {
  const DType dtype = end.dtype;
  const std::uint64_t sign = std::uint64_t{1} << (dtype_bits(dtype) - 1);
  const std::uint64_t largest =
      Scalar::from_double(dtype, std::numeric_limits<double>::infinity()).bits - 1;
  for (std::int64_t offset = end.size() - 1; offset >= 0; --offset) {
    const std::uint64_t bits = end.get(offset).bits;
    const std::uint64_t magnitude = bits & ~sign;
    if (magnitude <= largest) {
      const std::uint64_t moved = up == (bits < sign)
                                      ? std::min(magnitude + allowance.ulps, largest)
                                      : magnitude - std::min(magnitude, allowance.ulps);
      end.set(offset, {dtype, (bits & sign) | moved});
    }
  }
  if (allowance.absolute != 0) {
    const double shift = up ? allowance.absolute : -allowance.absolute;
    transform_elements<double>(end, [=](double x) { return x + shift; }, end);
  }
}

/// Where in each interval of the first operand `op` turns from falling to rising, if it ever does.
std::optional<HostArray> turning_points(ElementOp op, DType result, const Bounded& operand) {
  const bool turns = op == abs || op == cosh || op == power || op == sin || op == cos ||
                     (op == cast && result == boolean);
  if (!turns || operand.is_exact() || !is_float(operand.value().dtype)) {
    return std::nullopt;
  }
  const auto nearest = [op](double low, double high) {
    const double phase = op == sin ? 0.5 : 0;
    const double half_turns = std::round((low + high) / 2 / std::numbers::pi - phase) + phase;
    const double point = op == sin || op == cos ? half_turns * std::numbers::pi : 0;
    return low < point && point < high ? point : low;
  };
  HostArray points = operand.value();
  transform_elements<double>(points, nearest, operand.low(), operand.high());
  return points;
}

/// Whether the results at the ends and turning point of the first two operands bound all between.
template <std::floating_point Real>
bool samples_suffice(ElementOp op, DType /*dtype*/, Interval<Real> a, Interval<Real> b) {
  const bool points = a.is_point() && b.is_point();
  switch (op) {
    case bitcast:
      return points && !std::isnan(a.low);  // Devices differ in a NaN's payload.
    case floor_divide:
    case mod:
    case fmod:
      return points;
    case sin:
    case cos:
      return points || a.high - a.low < 1;
    case tan:
      return points || (a.high - a.low < 1 && (std::cos(a.low) < 0) == (std::cos(a.high) < 0));
    case fast_reciprocal:
      return a.low >= kSmallestNormal || a.high <= -kSmallestNormal || std::isnan(a.low) ||
             (points && a.low == 0);
    case divide:
      return !b.spans_zero();
    case power:
      return points || a.low > 0 || (b.is_point() && (b.low > 0 || !a.spans_zero()));
    case arctan2:
      return !a.spans_zero();
    case equal:
    case not_equal:
      return points || a.high < b.low || b.high < a.low;
    default:
      return true;
  }
}

template <std::integral Integer>
bool samples_suffice(ElementOp op, DType dtype, Interval<Integer> a, Interval<Integer> b) {
  const bool monotonic = op == maximum || op == minimum || op == less || op == less_equal ||
                         (op == cast && is_float(dtype));
  return monotonic || (a.is_point() && b.is_point());
}

/// Widens `result` to hold `sample`. NaN goes to the low end and a number to the high one, so a mix
/// of them reads as undetermined.
void include(Bounded& result, const HostArray& sample) {
  with_number_type(sample.dtype, [&]<class Number>(Number) {
    const auto lower = [](Number a, Number b) { return minimum_of(a, b); };
    const auto higher = [](Number a, Number b) {
      return std::isnan(a) || comes_before(a, b) ? b : a;
    };
    transform_elements<Number>(result.mutable_low(), lower, result.low(), sample);
    transform_elements<Number>(result.mutable_high(), higher, result.high(), sample);
  });
}

void include_samples(Bounded& result, ElementOp op, BoundedOperands operands) {
  const HostArray& value = result.value();
  const std::optional<HostArray> turns = turning_points(op, value.dtype, *operands[0]);
  std::vector<std::vector<const HostArray*>> samples(1);
  for (const Bounded* operand : operands) {
    std::vector<const HostArray*> choices = {&operand->low()};
    if (!operand->is_exact()) {
      choices.push_back(&operand->high());
    }
    if (turns && operand == operands[0]) {
      choices.push_back(&*turns);
    }
    for (const auto& sample : std::exchange(samples, {})) {
      for (const HostArray* choice : choices) {
        samples.emplace_back(sample).push_back(choice);
      }
    }
  }
  for (const auto& sample : samples) {
    include(result, map_elements(op, value.dtype, value.shape, sample));
  }
}

void mark_unsampled(Bounded& result, ElementOp op, BoundedOperands operands) {
  const Bounded& first = *operands.front();
  const Bounded& second = *operands[std::min<std::size_t>(1, operands.size() - 1)];
  const Bounded& last = *operands.back();
  with_number_type(first.value().dtype, [&]<class Number>(Number) {
    const auto check = [&](std::int64_t offset, Number a_low, Number a_high, Number b_low,
                           Number b_high, Number c_low, Number c_high) {
      const Interval<Number> a{a_low, a_high};
      const Interval<Number> b{b_low, b_high};
      if (a.is_unbounded() || b.is_unbounded() || Interval<Number>{c_low, c_high}.is_unbounded() ||
          !samples_suffice(op, result.value().dtype, a, b)) {
        result.mark_undetermined(offset);
      }
    };
    for_each_element<Number>(result.value().size(), check, first.low(), first.high(), second.low(),
                             second.high(), last.low(), last.high());
  });
}

}  // namespace

Bounded bound_elementwise(ElementOp op, HostArray value, BoundedOperands operands, bool fast_math) {
  Bounded result(std::move(value));
  const bool exact_operands = std::ranges::all_of(operands, &Bounded::is_exact);
  if (!exact_operands) {
    include_samples(result, op, operands);
  }
  const Allowance allowance = allowance_of(op, result.value().dtype, fast_math);
  if (allowance.ulps > 0) {
    move_outward(result.mutable_low(), /*up=*/false, allowance);
    move_outward(result.mutable_high(), /*up=*/true, allowance);
  }
  // The ends of a bool are all its values, and `where` only passes on what it is given.
  const bool fully_sampled = operands.front()->value().dtype == boolean;
  if (!fully_sampled && (!exact_operands || op == bitcast || op == fast_reciprocal)) {
    mark_unsampled(result, op, operands);
  }
  return result;
}

}  // namespace kiln::ir
