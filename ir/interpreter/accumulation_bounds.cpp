// Bounds for sums and products of floats, which a device may combine in any order.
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
    const auto bound_one = [&](std::int64_t offset, Real value, Real radius, Real total,
                               Real rough) {
      if (!std::isfinite(radius + total)) {
        result_.mark_undetermined(offset);
      } else if (rough != 0 || total >= kFirstGap) {
        widen(offset, value, radius + relative_error_ * (total + radius + Limits::min()));
      } else if (total == 0) {
        result_.mutable_low().set(offset, Scalar::from_double(f64, -0.0));
      }
    };
    for_each_element<Real>(size(), bound_one, result_.value(), inherited, magnitude, fractions);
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

 private:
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
    if (const auto* scan = node_.as<Scan>()) {
      return shape[scan->axis];
    }
    if (const auto* scatter = node_.as<ScatterAdd>()) {
      return shape[scatter->axis] + 1;
    }
    return operands_.back()->value().size() / std::max<std::int64_t>(size(), 1);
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
  return multiplies ? std::move(accumulation).bound_product() : std::move(accumulation).bound_sum();
}

}  // namespace

Bounded bound_accumulation(Evaluator& evaluator, const Node& node, HostArray value,
                           BoundedOperands operands) {
  const auto bound_in_dtype = node.dtype == f32 ? bound_as<float> : bound_as<double>;
  return bound_in_dtype(evaluator, node, std::move(value), operands);
}

}  // namespace kiln::ir
