#include "ir/interpreter/bounds.hpp"

#include <limits>

namespace kiln::ir {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::optional<ReduceOp> reduce_op_of(const Node& node) {
  if (const auto* reduce = node.as<Reduce>()) {
    return reduce->op;
  }
  if (const auto* scan = node.as<Scan>()) {
    return scan->op;
  }
  return node.is<ScatterAdd>() || node.is<MatMul>() ? std::optional(ReduceOp::sum) : std::nullopt;
}

/// Whether an operand says where elements go, instead of what they are.
bool is_position(const Node& node, std::size_t number) {
  return node.is<UpdateSlice>() ? number >= 2
                                : number == 1 && (node.is<Gather>() || node.is<ScatterAdd>());
}

bool has_no_room(const Bounded& operand) {
  return operand.is_exact() || operand.low().bytes == operand.high().bytes;
}

Bounded undetermined(HostArray value) {
  Bounded result(std::move(value));
  for (std::int64_t offset = result.value().size() - 1; offset >= 0; --offset) {
    result.mark_undetermined(offset);
  }
  return result;
}

/// For a node that moves or selects elements, and so gives no less when it is given more.
Bounded bound_monotonic(Evaluator& evaluator, const Node& node, HostArray value,
                        BoundedOperands operands) {
  std::vector<const HostArray*> lows;
  std::vector<const HostArray*> highs;
  for (std::size_t number = 0; number < operands.size(); ++number) {
    const Bounded& operand = *operands[number];
    lows.push_back(is_position(node, number) ? &operand.value() : &operand.low());
    highs.push_back(is_position(node, number) ? &operand.value() : &operand.high());
  }
  Bounded result(std::move(value), evaluator.evaluate(node, lows), evaluator.evaluate(node, highs));
  if (node.is<Gather>() && !operands[1]->is_exact()) {
    const auto check_index = [&](std::int64_t offset, std::int64_t low, std::int64_t high) {
      if (low != high) {
        result.mark_undetermined(offset);
      }
    };
    for_each_element<std::int64_t>(result.value().size(), check_index, operands[1]->low(),
                                   operands[1]->high());
  }
  return result;
}

/// The bounds of one lane, which can say whether an element's rank in it is certain.
template <class Number>
class LaneOrder {
 public:
  LaneOrder(const HostArray& lows, const HostArray& highs, std::int64_t row)
      : lows_(lows.shape[1]), highs_(lows.shape[1]) {
    lows.load<Number>(row * lows.shape[1], lows_);
    highs.load<Number>(row * lows.shape[1], highs_);
    for (std::size_t i = 0; i < lows_.size(); ++i) {
      const Interval<Number> interval{lows_[i], highs_[i]};
      all_points_ = all_points_ && interval.is_point();
      ordered_ = ordered_ && !interval.is_unbounded() && !std::isnan(interval.low);
    }
    if (ordered_) {
      sorted_lows_ = lows_;
      sorted_highs_ = highs_;
      std::sort(sorted_lows_.begin(), sorted_lows_.end());
      std::sort(sorted_highs_.begin(), sorted_highs_.end());
    }
  }

  /// Whether no other element can change places with the one at `position`.
  bool is_settled(std::int64_t position) const {
    if (all_points_ || !ordered_) {
      return all_points_;
    }
    const auto begun = std::ranges::upper_bound(sorted_lows_, highs_[position]);
    const auto ended = std::ranges::lower_bound(sorted_highs_, lows_[position]);
    return (begun - sorted_lows_.begin()) - (ended - sorted_highs_.begin()) == 1;
  }

 private:
  std::vector<Number> lows_;
  std::vector<Number> highs_;
  std::vector<Number> sorted_lows_;
  std::vector<Number> sorted_highs_;
  bool all_points_ = true;
  bool ordered_ = true;
};

/// For argmax, argmin and argsort, whose results are `positions` within `axes`.
Bounded bound_positions(HostArray positions, const Bounded& keys, const std::vector<int>& axes) {
  const HostArray lows = to_lanes(keys.low(), axes);
  const HostArray highs = to_lanes(keys.high(), axes);
  Bounded lanes(to_lanes(positions, axes));
  const std::int64_t count = lanes.value().shape[1];
  with_number_type(lows.dtype, [&]<class Number>(Number) {
    for (std::int64_t row = 0; row < lows.shape[0]; ++row) {
      const LaneOrder<Number> order(lows, highs, row);
      for (std::int64_t offset = row * count; offset < (row + 1) * count; ++offset) {
        if (!order.is_settled(lanes.value().get(offset).to_integer())) {
          lanes.mark_undetermined(offset);
        }
      }
    }
  });
  if (lanes.is_exact()) {
    return Bounded(std::move(positions));
  }
  const Sizes shape = positions.shape;
  return {std::move(positions), from_lanes(lanes.low(), axes, shape),
          from_lanes(lanes.high(), axes, shape)};
}

}  // namespace

Bounded::Ends& Bounded::ends() {
  if (!ends_) {
    ends_ = {value_, value_};
  }
  return *ends_;
}

void Bounded::mark_undetermined(std::int64_t offset) {
  const DType dtype = value_.dtype;
  const bool saturates = is_integer(dtype);
  ends().low.set(offset, is_float(dtype) ? Scalar::from_double(dtype, std::nan(""))
                                         : Scalar::from_double(dtype, saturates ? -kInfinity : 0));
  ends().high.set(offset, Scalar::from_double(dtype, is_float(dtype) ? 0 : kInfinity));
}

bool Bounded::is_undetermined(std::int64_t offset) const {
  const Scalar least = low().get(offset);
  const Scalar most = high().get(offset);
  if (is_float(value_.dtype)) {
    return Interval<double>{least.to_double(), most.to_double()}.is_unbounded();
  }
  return least != most && most == Scalar::from_double(value_.dtype, kInfinity) &&
         (value_.dtype == boolean || least == Scalar::from_double(value_.dtype, -kInfinity));
}

Bounded bound(Evaluator& evaluator, const Node& node, BoundedOperands operands, bool fast_math) {
  std::vector<const HostArray*> values;
  for (const Bounded* operand : operands) {
    values.push_back(&operand->value());
  }
  HostArray value = evaluator.evaluate(node, values);
  if (const auto* elementwise = node.as<Elementwise>()) {
    return bound_elementwise(elementwise->op, std::move(value), operands, fast_math);
  }
  if (node.is<Attention>()) {
    return bound_attention(node, std::move(value), operands);
  }

  bool exact = true;
  for (std::size_t number = 0; number < operands.size(); ++number) {
    if (!has_no_room(*operands[number])) {
      if (is_position(node, number) && !node.is<Gather>()) {
        return undetermined(std::move(value));
      }
      exact = false;
    }
  }
  const std::optional<ReduceOp> op = reduce_op_of(node);
  const bool accumulates = op == ReduceOp::sum || op == ReduceOp::prod;
  if (accumulates && is_float(node.dtype)) {
    return bound_accumulation(evaluator, node, std::move(value), operands);
  }
  if (exact) {
    return Bounded(std::move(value));
  }
  if (accumulates) {
    return undetermined(std::move(value));  // Integers wrap, so the ends bound nothing.
  }
  if (op == ReduceOp::argmax || op == ReduceOp::argmin) {
    return bound_positions(std::move(value), *operands[0], node.as<Reduce>()->axes);
  }
  if (const auto* sort = node.as<ArgSort>()) {
    return bound_positions(std::move(value), *operands[0], {sort->axis});
  }
  return bound_monotonic(evaluator, node, std::move(value), operands);
}

}  // namespace kiln::ir
