// Bounds for sums and products of floats, which a device may combine in any order.
#include <bit>
#include <limits>

#include "ir/interpreter/bounds.hpp"

namespace kiln::ir {
namespace {

/// How many roundings' worth of error `terms` terms may gather. The worst case is one each, but
/// such a bound would hide a lost element in any long row. Errors of mixed signs grow as the root,
/// and the longest rows must be combined in blocks.
double roundings_allowed(std::int64_t terms) {
  const auto count = static_cast<double>(terms);
  return std::min({count + 2, 2 * std::sqrt(count) + 8, 1024.0});
}

constexpr float kTf32Epsilon = 0x1p-10F;
/// Matrix units may sum each run of up to 128 products of fp8 with only 14 bits.
constexpr double kFp8SumEpsilon = 0x1p-13;
constexpr double kFp8Run = 128;

bool fits_tf32(float x) {
  return std::bit_cast<std::uint32_t>(x) % (1U << 13) == 0;
}

/// The error of matrix units, relative to the largest partial sum. They cut each term and each sum
/// short, so their errors do not cancel. With their guard bits, that loses a little under an eighth
/// of a last place for each term, on average; this allows twice as much.
double truncation_allowed(DType dtype, std::int64_t terms) {
  const auto last_places = [](double count) { return count / 4 + 4; };
  const auto count = static_cast<double>(terms);
  const double in_runs = last_places(std::min(count, kFp8Run)) * kFp8SumEpsilon;
  return last_places(count) * std::numeric_limits<float>::epsilon() +
         (dtype_bits(dtype) == 8 ? in_runs : 0);
}

template <std::floating_point Real>
class AccumulationBounds {
  using Limits = std::numeric_limits<Real>;

 public:
  AccumulationBounds(Evaluator& evaluator, const Node& node, HostArray value,
                     BoundedOperands operands)
      : evaluator_(evaluator), node_(node), operands_(operands), result_(std::move(value)) {}

  Bounded bound_sum() && {
    const HostArray inherited = combine([](Real, Real radius) { return radius; });
    const HostArray magnitude = combine([](Real x, Real) { return finite_magnitude(x, 0); });
    const HostArray fractions =
        combine([](Real x, Real radius) { return Real(!is_whole(x, radius)); });
    const HostArray errors = relative_errors_of_sum();
    const auto bound_one = [&](std::int64_t offset, Real value, Real radius, Real total, Real rough,
                               Real error) {
      if (!std::isfinite(radius + total)) {
        result_.mark_undetermined(offset);
      } else if (rough != 0 || total >= kFirstGap) {
        widen(offset, value, radius + double{error} * (total + radius + Limits::min()));
      } else if (total == 0) {
        result_.mutable_low().set(offset, Scalar::from_double(f64, -0.0));
      }
    };
    for_each_element<Real>(size(), bound_one, result_.value(), inherited, magnitude, fractions,
                           errors);
    return std::move(result_);
  }

  Bounded bound_product() && {
    const HostArray outer = combine([](Real x, Real radius) { return std::abs(x) + radius; });
    // Some order of the factors reaches each of these two.
    const HostArray largest = combine(
        [](Real x, Real radius) { return std::max<Real>(finite_magnitude(x, 1), 1) + radius; });
    const HostArray smallest = combine(
        [](Real x, Real) { return x == 0 ? 1 : std::min<Real>(finite_magnitude(x, 1), 1); });
    const HostArray whole = combine([](Real x, Real radius) { return Real(is_whole(x, radius)); });
    const auto bound_one = [&](std::int64_t offset, Real value, Real reach, Real most, Real least,
                               Real all_whole) {
      const bool may_vanish = least < 2 * Limits::min();
      if (!std::isfinite(2 * most) || may_vanish || (all_whole == 0 && !std::isfinite(value))) {
        result_.mark_undetermined(offset);
      } else if (all_whole == 0 || most >= kFirstGap) {
        widen(offset, value, reach - std::abs(value) + 2 * relative_error_ * reach);
      }
    };
    for_each_element<Real>(size(), bound_one, result_.value(), outer, largest, smallest, whole);
    return std::move(result_);
  }

  Bounded bound_matmul() && {
    const Factor a = factor_of(*operands_[0]);
    const Factor b = factor_of(*operands_[1]);
    const HostArray magnitude = multiplied(a.magnitude, b.magnitude, node_.dtype);
    const HostArray zero = HostArray::zeros(node_.dtype, {});
    const HostArray from_a = a.is_exact ? zero : multiplied(a.radius, b.reach, node_.dtype);
    const HostArray from_b = b.is_exact ? zero : multiplied(a.reach, b.radius, node_.dtype);
    const DType dtype = node_.operands[0]->dtype;
    const bool may_truncate = is_small_float(dtype) || node_.as<MatMul>()->tf32;
    const double truncation = may_truncate ? truncation_allowed(dtype, terms()) : 0;
    const double first_gap = dtype_bits(dtype) == 8 ? 1 / kFp8SumEpsilon : kFirstGap;
    const auto bound_one = [&](std::int64_t offset, Real value, Real total, Real left, Real right) {
      const Real radius = left + right;
      if (!std::isfinite(radius + total)) {
        result_.mark_undetermined(offset);
      } else if (!a.is_whole || !b.is_whole || total >= first_gap) {
        // No partial sum exceeds that of all the terms of one sign.
        const double partial = total / 2.0 + std::abs(value) / 2.0 + radius + Limits::min();
        widen(offset, value,
              radius + relative_error_ * (total + radius + Limits::min()) + truncation * partial);
      } else if (total == 0 && value == 0) {
        result_.mutable_low().set(offset, Scalar::from_double(f64, -0.0));
      }
    };
    for_each_element<Real>(size(), bound_one, result_.value(), magnitude, from_a, from_b);
    return std::move(result_);
  }

 private:
  /// What the bounds need of one operand of a MatMul.
  struct Factor {
    HostArray magnitude;
    HostArray radius;
    HostArray reach;  ///< The largest magnitude that an element may have.
    bool is_exact = true;
    bool is_whole = true;
  };

  Factor factor_of(const Bounded& operand) const {
    const HostArray& value = operand.value();
    const HostArray blank = HostArray::zeros(node_.dtype, value.shape);
    Factor factor = {blank, blank, blank};
    const bool is_cut = node_.as<MatMul>()->tf32;
    const auto radius_of_one = [&](Real x, Real low, Real high) {
      Real radius = radius_of(x, {low, high});
      if (is_cut && std::isfinite(x) && (radius != 0 || !fits_tf32(static_cast<float>(x)))) {
        radius += kTf32Epsilon * (std::abs(x) + radius + Limits::min());
      }
      factor.is_exact = factor.is_exact && radius == 0;
      factor.is_whole = factor.is_whole && is_whole(x, radius);
      return radius;
    };
    const auto magnitude_of = [](Real x) { return finite_magnitude(x, 0); };
    const auto reach_of = [](Real x, Real radius) {
      return (std::isnan(x) ? 0 : std::abs(x)) + radius;
    };
    transform_elements<Real>(factor.radius, radius_of_one, value, operand.low(), operand.high());
    transform_elements<Real>(factor.magnitude, magnitude_of, value);
    transform_elements<Real>(factor.reach, reach_of, value, factor.radius);
    return factor;
  }

  /// Whole numbers below this are all representable, so they combine exactly in any order.
  static constexpr Real kFirstGap = 2 / Limits::epsilon();

  static bool is_whole(Real x, Real radius) {
    return radius == 0 && (std::isnan(x) || x == std::floor(x));
  }
  static Real finite_magnitude(Real x, Real otherwise) {
    return std::isfinite(x) ? std::abs(x) : otherwise;
  }

  static Real radius_of(Real value, Interval<Real> bounds) {
    if (bounds.is_point()) {
      return 0;
    }
    return bounds.is_unbounded() ? Limits::infinity()
                                 : std::max(value - bounds.low, bounds.high - value);
  }

  std::int64_t size() const { return result_.value().size(); }

  std::int64_t terms() const {
    const Sizes& shape = operands_.back()->value().shape;
    if (node_.is<MatMul>()) {
      return shape[shape.size() - 2];
    }
    if (const auto* scan = node_.as<Scan>()) {
      return shape[scan->axis];
    }
    return operands_.back()->value().size() / std::max<std::int64_t>(size(), 1);
  }

  /// For each element. A scatter adds its terms one at a time, so all that meet in an element may
  /// round the same way.
  HostArray relative_errors_of_sum() const {
    if (!node_.is<ScatterAdd>()) {
      HostArray errors = result_.value();
      transform_elements<Real>(errors, [&](Real) { return Real(relative_error_); }, errors);
      return errors;
    }
    HostArray errors = combine([](Real, Real) { return Real{1}; });
    const auto error_of = [](Real count) { return (count + 2) * Limits::epsilon() / 2; };
    transform_elements<Real>(errors, error_of, errors);
    return errors;
  }

  /// Runs the node on `function` of each term's value and radius, instead of on the terms.
  HostArray combine(auto function) const {
    std::vector<HostArray> arrays;
    arrays.reserve(operands_.size());
    std::vector<const HostArray*> operands;
    for (const Bounded* operand : operands_) {
      HostArray& array = arrays.emplace_back(operand->value());
      if (is_float(array.dtype)) {
        const auto of_term = [&](Real x, Real low, Real high) {
          return function(x, radius_of(x, {low, high}));
        };
        transform_elements<Real>(array, of_term, array, operand->low(), operand->high());
      }
      operands.push_back(&array);
    }
    return evaluator_.evaluate(node_, operands);
  }

  void widen(std::int64_t offset, double value, double radius) {
    if (std::isfinite(value)) {
      result_.mutable_low().set(offset, Scalar::from_double(f64, value - radius));
      result_.mutable_high().set(offset, Scalar::from_double(f64, value + radius));
    }
  }

  Evaluator& evaluator_;
  const Node& node_;
  BoundedOperands operands_;
  Bounded result_;
  double relative_error_ = roundings_allowed(terms()) * Limits::epsilon() / 2;
};

template <std::floating_point Real>
Bounded bound_as(Evaluator& evaluator, const Node& node, HostArray value,
                 BoundedOperands operands) {
  const auto* reduce = node.as<Reduce>();
  const auto* scan = node.as<Scan>();
  const bool multiplies = (reduce != nullptr && reduce->op == ReduceOp::prod) ||
                          (scan != nullptr && scan->op == ReduceOp::prod);
  AccumulationBounds<Real> accumulation(evaluator, node, std::move(value), operands);
  if (node.is<MatMul>()) {
    return std::move(accumulation).bound_matmul();
  }
  return multiplies ? std::move(accumulation).bound_product() : std::move(accumulation).bound_sum();
}

}  // namespace

Bounded bound_accumulation(Evaluator& evaluator, const Node& node, HostArray value,
                           BoundedOperands operands) {
  const auto bound_in_dtype = node.dtype == f32 ? bound_as<float> : bound_as<double>;
  return bound_in_dtype(evaluator, node, std::move(value), operands);
}

}  // namespace kiln::ir
