// Interval arithmetic over a graph: between which values a right device's elements must lie.
//
// An operation that is exactly rounded and monotonic is simply run on both ends of its operands'
// intervals. One that need not be exact widens the interval by what the rules for numbers allow.
// Where nothing can be said, the element is marked undetermined.
#pragma once

#include <optional>
#include <span>

#include "ir/interpreter/evaluator.hpp"
#include "ir/interpreter/numbers.hpp"

namespace kiln::ir {

/// The bounds of one element, both included.
template <class Number>
struct Interval {
  Number low;
  Number high;

  bool is_point() const {
    return std::isnan(low) ? std::isnan(high) : low == high && !comes_before(low, high);
  }

  /// Whether a float may be anything, NaN included.
  bool is_unbounded() const { return !is_point() && !(std::isfinite(low) && std::isfinite(high)); }

  bool spans_zero() const { return !is_point() && low <= 0 && 0 <= high; }
};

/// The interpreter's value of a node, and the bounds of each element.
class Bounded {
 public:
  /// With no room for error.
  explicit Bounded(HostArray value) : value_(std::move(value)) {}
  Bounded(HostArray value, HostArray low, HostArray high)
      : value_(std::move(value)), ends_(Ends{std::move(low), std::move(high)}) {}

  bool is_exact() const { return !ends_; }
  const HostArray& value() const { return value_; }
  const HostArray& low() const { return ends_ ? ends_->low : value_; }
  const HostArray& high() const { return ends_ ? ends_->high : value_; }
  HostArray& mutable_low() { return ends().low; }
  HostArray& mutable_high() { return ends().high; }

  /// Lets an element be anything. A float's bounds become NaN and 0, which survives max and min.
  void mark_undetermined(std::int64_t offset);
  bool is_undetermined(std::int64_t offset) const;

 private:
  struct Ends {
    HostArray low;
    HostArray high;
  };

  Ends& ends();

  HostArray value_;
  std::optional<Ends> ends_;
};

using BoundedOperands = std::span<const Bounded* const>;

/// The value and bounds of `node`, given those of its operands.
Bounded bound(Evaluator& evaluator, const Node& node, BoundedOperands operands, bool fast_math);

// The harder cases of `bound`. Each is given the node's value.
Bounded bound_elementwise(ElementOp op, HostArray value, BoundedOperands operands, bool fast_math);
Bounded bound_attention(const Node& node, HostArray value, BoundedOperands operands);
/// A sum or product of floats: a Reduce, a Scan, a ScatterAdd or a MatMul.
Bounded bound_accumulation(Evaluator& evaluator, const Node& node, HostArray value,
                           BoundedOperands operands);

}  // namespace kiln::ir
