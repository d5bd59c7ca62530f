#include "codegen/schedule/point.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/checks/overflow.hpp"
#include "codegen/custom/scalar_call.hpp"
#include "codegen/kernel/element.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;
using ir::Index;

// Below this, computing both sides of a choice is quicker than branching.
constexpr int kCostWorthABranch = 24;
// More loads in flight than this only cost registers.
constexpr int kMaxPreloads = 32;
constexpr int kThinPaddingRatio = 8;

// Whether a choice seldom gives its constant. A branch would save little, and keep the loads apart.
bool is_thin_padding(const std::vector<Step>& steps, const Step& choice) {
  const Step& condition = steps[choice.operands[0]];
  if (condition.kind != Step::Kind::test) {
    return false;
  }
  const auto [least, most] = condition.index.range();
  const auto is_constant = [&](int side) {
    return steps[choice.operands[side]].kind == Step::Kind::constant;
  };
  return (is_constant(1) && most < -(least / kThinPaddingRatio)) ||
         (is_constant(2) && least >= -(most / kThinPaddingRatio));
}

}  // namespace

Point::Point(KernelWriter& writer, ir::Indices position, int lanes, Value mask)
    : writer_(writer),
      variables_(variables_of(joined(writer.body().rows, writer.body().columns))),
      position_(std::move(position)),
      lanes_(lanes),
      mask_(mask),
      values_(writer.body().steps.size()) {
  ensure(variables_.size() == position_.size(), "a position has the wrong rank");
}

Index Point::locate(const Index& index) const {
  return substitute(index, variables_, position_);
}

Value Point::value(int step) {
  if (!values_[step] || !writer_.builder().in_scope(values_[step])) {
    values_[step] = compute(writer_.body().steps[step]);
  }
  return values_[step];
}

Value Point::mask_of(int mask_step) {
  return mask_step == kNoStep ? mask_ : writer_.builder().both(mask_, value(mask_step));
}

Value Point::compute(const Step& step) {
  Builder& builder = writer_.builder();
  IndexEmitter& indices = writer_.indices();
  // The mask comes first because it gives the checked variables their values.
  const Value mask = mask_of(step.mask);
  switch (step.kind) {
    case Step::Kind::constant:
      return builder.constant(step.dtype == i4
                                  ? step.constant.cast(i8)
                                  : Scalar{carrier_of(step.dtype), step.constant.bits});
    case Step::Kind::argument:
      return writer_.argument(step.number, step.dtype);
    case Step::Kind::index:
      return step.index.is_uniform() ? indices.emit_as_i64(step.index)
                                     : builder.cast(indices.emit(locate(step.index)), i64);
    case Step::Kind::test:
      return test(locate(step.index));
    case Step::Kind::check:
      return check(step);
    case Step::Kind::load:
      return writer_.load(step.number, locate(step.index), mask);
    case Step::Kind::choose:
      return choose(step);
    case Step::Kind::element: {
      const Step& source = steps()[step.operands[0]];
      if (source.unpacks && step.element == ElementOp::cast && step.dtype == f32) {
        if (const Value quick = writer_.load_i4_as_f32(source.number, locate(source.index), mask)) {
          return quick;
        }
      }
      std::vector<Value> operands;
      for (const int operand : step.operands) {
        operands.push_back(value(operand));
      }
      const DType from = writer_.body().steps[step.operands.back()].dtype;
      return emit_element(builder, step.element, operands, from, step.dtype,
                          writer_.program().options().fast_math);
    }
    case Step::Kind::pointwise: {
      std::vector<Value> operands;
      for (const int operand : step.operands) {
        operands.push_back(value(operand));
      }
      return step.node->is<ir::ScalarCall>()
                 ? emit_scalar_call(builder, *step.node, operands, mask)
                 : emit_overflow_check(writer_, *step.node, operands[0], operands[1], mask);
    }
    default:
      internal_error("a reduction's value is needed before the schedule has supplied it");
  }
}

// A boundary that falls between vectors gives one answer for all lanes. One that depends on the
// lane alone is a constant in each.
Value Point::test(const Index& index) {
  Builder& builder = writer_.builder();
  IndexEmitter& indices = writer_.indices();
  const bool always = provably_non_negative(index);
  if (always || provably_less(index, 0)) {
    return builder.integer(boolean, always ? 1 : 0);
  }
  const std::optional<Index> stride = stride_of(index, indices.lane(lanes_));
  if (stride == Index(1) || stride == Index(-1)) {
    const Index least = indices.in_lane(index, lanes_, stride == Index(1) ? 0 : lanes_ - 1);
    if (indices.lanes_of(least) == 1 && writer_.assumptions().divisible(least, lanes_)) {
      return test(least);
    }
  }
  // A GPU tests the lanes one by one anyway, and taken so, most fold to constants.
  if (writer_.target().is_gpu() && stride.value_or(0) != 0 &&
      indices.lanes_of(indices.in_lane(index, lanes_, 0)) == 1) {
    std::vector<Value> answers(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) {
      answers[lane] = test(indices.in_lane(index, lanes_, lane));
    }
    return builder.compose(answers);
  }
  return builder.less(builder.integer(indices.dtype(), -1), indices.emit(index));
}

Value Point::check(const Step& step) {
  Builder& builder = writer_.builder();
  const Value given = builder.cast(value(step.operands[0]), i64);
  const Value extent = writer_.indices().emit_as_i64(step.extent);
  const Value is_negative = builder.with_integer(ElementOp::less, given, 0);
  const Value wrapped =
      step.wraps ? builder.where(is_negative, builder.add(given, extent), given) : given;
  const Value valid = builder.less(builder.bitcast(wrapped, u64), builder.bitcast(extent, u64));

  const Value faulty =
      builder.both(mask_of(step.mask), builder.element(ElementOp::invert, {valid}));
  builder.branch(writer_.any_lane(faulty), [&] {
    const Value first = builder.first_where(faulty, given);
    const bool is_start = step.fault == FaultCode::update_start;
    writer_.fault(step.fault, first,
                  builder.with_integer(ElementOp::subtract, extent, is_start ? 1 : 0));
  });

  // A later binding hides an earlier one, which may have gone out of scope.
  variables_.insert(variables_.begin(), step.index);
  position_.insert(position_.begin(), writer_.indices().bind(wrapped, step.extent));
  return valid;
}

Value Point::choose(const Step& step) {
  Builder& builder = writer_.builder();
  const Value condition = value(step.operands[0]);
  if (const std::optional<Scalar> known = builder.constant_of(condition)) {
    return value(step.operands[known->bits != 0 ? 1 : 2]);
  }
  const std::vector<Step>& steps = writer_.body().steps;
  if (builder.lanes_of(condition) > 1 || step.stage > 0 || is_thin_padding(steps, step) ||
      steps[step.operands[1]].cost + steps[step.operands[2]].cost < kCostWorthABranch ||
      writer_.body().cost() < step.cost / 2) {
    const Value chosen = value(step.operands[1]);
    return builder.where(condition, chosen, value(step.operands[2]));
  }
  const Value result =
      builder.variable(builder.splat(builder.constant({carrier_of(step.dtype), 0}), lanes_));
  builder.branch(condition, [&] { builder.assign(result, value(step.operands[1])); });
  builder.branch(builder.element(ElementOp::invert, {condition}),
                 [&] { builder.assign(result, value(step.operands[2])); });
  return builder.read(result);
}

void Point::preload(int step) {
  std::vector<bool> seen(values_.size());
  preload(step, seen);
}

void Point::preload(int number, std::vector<bool>& seen) {
  const Step& step = writer_.body().steps[number];
  if (seen[number] || values_[number] || step.kind == Step::Kind::reduce ||
      step.kind == Step::Kind::scan) {
    return;
  }
  seen[number] = true;
  if (step.kind == Step::Kind::load && step.mask == kNoStep) {
    value(number);
  }
  for (const int operand : step.operands) {
    preload(operand, seen);
  }
}

void Point::prepare(const Store& store) {
  mask_of(store.mask);
  value(store.value);
}

void Point::write(const Store& store, Value extra_mask) {
  const Value mask = writer_.builder().both(mask_of(store.mask), extra_mask);
  const Value stored = value(store.value);
  if (store.accumulates) {
    writer_.accumulate(store.tensor, locate(store.offset), writer_.builder().splat(stored, lanes_),
                       mask);
  } else {
    writer_.store(store.tensor, locate(store.offset), stored, mask);
  }
}

void Point::keep_packed() {
  Builder& builder = writer_.builder();
  const std::vector<Step>& steps = writer_.body().steps;
  for (std::size_t number = 0; number < steps.size(); ++number) {
    Value& held = values_[number];
    if (!held || !builder.in_scope(held) || builder.lanes_of(held) == 1) {
      continue;
    }
    const Type type = builder.type_of(held);
    if (type.dtype != boolean && dtype_bits(type.dtype) < 32 &&
        dtype_bits(type.dtype) * type.lanes >= 32) {
      held = builder.opaque(held);
    } else if (steps[number].kind == Step::Kind::element) {
      held = {};
    }
  }
}

void write_points(std::span<Point> points, std::span<const Store> stores) {
  for (Point& point : points) {
    const auto loads = std::ranges::count(point.steps(), Step::Kind::load, &Step::kind);
    for (const Store& store : stores) {
      if (loads * std::ssize(points) <= kMaxPreloads) {
        point.preload(store.value);
      }
    }
  }
  for (Point& point : points) {
    for (const Store& store : stores) {
      point.prepare(store);
    }
    for (const Store& store : stores) {
      point.write(store);
    }
  }
}

}  // namespace kiln::codegen
