#include "codegen/attention/mask.hpp"

#include <algorithm>
#include <cmath>

#include "base/dtype.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::Index;
using Op = ir::ElementOp;

constexpr double kLargestOrdinaryPosition = 1 << 27;
constexpr double kLargestIndex = 0x1p48;
// The sides of a bound are cut down to this, so that their difference can't wrap.
constexpr std::int64_t kLargestSide = std::int64_t{1} << 61;

double capacity_of(DType dtype) {
  return std::ldexp(1.0, dtype_bits(dtype) - (is_signed_integer(dtype) ? 1 : 0));
}

// For each integer step, a limit to its magnitude, which is its dtype's capacity if it may wrap.
std::vector<double> magnitudes_of(const Problem& problem) {
  std::vector<double> found;
  for (const Step& step : problem.body().steps) {
    const auto of = [&](std::size_t number) { return found[step.operands[number]]; };
    double most = capacity_of(step.dtype);
    if (step.kind == Step::Kind::constant && is_signed_integer(step.dtype)) {
      most = std::abs(step.constant.to_double());
    } else if (step.kind == Step::Kind::index) {
      const bool is_position =
          step.index == problem.keys().variable || step.index == problem.queries().variable;
      most = is_position && problem.has_ordinary_sizes() ? kLargestOrdinaryPosition : kLargestIndex;
    } else if (step.kind == Step::Kind::element && is_signed_integer(step.dtype) &&
               is_integer(problem.body().steps[step.operands.back()].dtype)) {
      most = step.element == Op::add || step.element == Op::subtract    ? of(0) + of(1)
             : step.element == Op::negative || step.element == Op::cast ? of(0)
             : step.element == Op::where                                ? std::max(of(1), of(2))
                                                                        : most;
    }
    found.push_back(std::min(most, capacity_of(step.dtype)));
  }
  return found;
}

// For each step, how much it grows from one key to the next, if that is -1, 0 or 1 for all of them.
std::vector<std::optional<int>> slopes_of(const Problem& problem) {
  const std::vector<Step>& steps = problem.body().steps;
  const std::vector<bool> moves = steps_moving_with(problem.body(), {problem.keys()});
  const std::vector<double> magnitudes = magnitudes_of(problem);
  std::vector<std::optional<int>> slopes;
  const auto slope_of = [&](const Step& step) -> std::optional<std::int64_t> {
    if (step.kind == Step::Kind::index && step.mask == kNoStep) {
      const std::optional<Index> stride = stride_of(step.index, problem.keys().variable);
      return stride ? stride->constant() : std::nullopt;
    }
    const auto has_slope = [&](int operand) { return slopes[operand].has_value(); };
    if (step.kind != Step::Kind::element || !std::ranges::all_of(step.operands, has_slope)) {
      return std::nullopt;
    }
    const int first = *slopes[step.operands.front()];
    const int last = *slopes[step.operands.back()];
    switch (step.element) {
      case Op::cast:
        return first;
      case Op::negative:
        return -first;
      case Op::add:
        return first + last;
      case Op::subtract:
        return first - last;
      default:
        return std::nullopt;
    }
  };
  for (std::size_t number = 0; number < steps.size(); ++number) {
    const Step& step = steps[number];
    const bool is_exact = magnitudes[number] < std::min(capacity_of(step.dtype), 0x1p60);
    const std::optional<std::int64_t> slope = !moves[number] ? 0
                                              : is_exact     ? slope_of(step)
                                                             : std::nullopt;
    const bool counts = is_signed_integer(step.dtype) && slope && std::abs(*slope) <= 1;
    slopes.push_back(counts ? std::optional(static_cast<int>(*slope)) : std::nullopt);
  }
  return slopes;
}

Value clamped(Builder& builder, Value value, Value least, Value most) {
  return builder.element(Op::minimum, {builder.element(Op::maximum, {value, least}), most});
}

KeyRange in_index_type(KernelWriter& writer, const KeyRange& range) {
  const DType dtype = writer.indices().dtype();
  return {writer.builder().cast(range.first, dtype), writer.builder().cast(range.end, dtype)};
}

}  // namespace

Mask::Mask(const Problem& problem) : problem_(problem) {
  add_condition(problem.step_of(ir::Attention::kMask), false, slopes_of(problem));
}

void Mask::add_condition(int step, bool is_negated, const std::vector<std::optional<int>>& slopes) {
  const Step& own = problem_.body().steps[step];
  const auto is = [&](Op op) { return own.kind == Step::Kind::element && own.element == op; };
  if (own.kind == Step::Kind::constant && (own.constant.bits != 0) != is_negated) {
    return;
  }
  if (is(Op::invert)) {
    return add_condition(own.operands[0], !is_negated, slopes);
  }
  // A part that is shared could be met very many times, so there is a limit.
  constexpr std::size_t kMostParts = 16;
  if (is(is_negated ? Op::bit_or : Op::bit_and) && bounds_.size() + residue_.size() < kMostParts) {
    add_condition(own.operands[0], is_negated, slopes);
    return add_condition(own.operands[1], is_negated, slopes);
  }
  if (is(Op::less) || is(Op::less_equal)) {
    const int smaller = own.operands[is_negated ? 1 : 0];
    const int larger = own.operands[is_negated ? 0 : 1];
    const int slope = slopes[smaller] && slopes[larger] ? *slopes[smaller] - *slopes[larger] : 0;
    if (std::abs(slope) == 1) {
      bounds_.push_back({smaller, larger, is(Op::less) != is_negated ? 1 : 0, slope == 1});
      return;
    }
  }
  residue_.emplace_back(step, is_negated);
}

bool Mask::bounds_first() const {
  return !std::ranges::all_of(bounds_, &Bound::is_upper);
}

bool Mask::bounds_end() const {
  return std::ranges::any_of(bounds_, &Bound::is_upper);
}

bool Mask::has_lengths() const {
  const Step& length = problem_.body().steps[problem_.step_of(ir::Attention::kLengths)];
  const Index& keys = problem_.keys().extent;
  return length.kind == Step::Kind::constant
             ? keys != length.constant.to_integer()
             : length.kind != Step::Kind::index || length.index != keys;
}

KeyRange Mask::whole_range(KernelWriter& writer, Point& row) const {
  Builder& builder = writer.builder();
  const Value zero = builder.integer(i64, 0);
  const Value keys = writer.indices().emit_as_i64(problem_.keys().extent);
  if (!has_lengths()) {
    return {zero, keys};
  }
  return {zero, clamped(builder, row.value(problem_.step_of(ir::Attention::kLengths)), zero, keys)};
}

// `room` is how much the larger side exceeds the smaller at key 0.
void Mask::narrow(Builder& builder, KeyRange& range, const Bound& bound, Value room) const {
  if (bound.is_upper) {
    const Value end = builder.with_integer(Op::add, room, 1 - bound.gap);
    range.end = clamped(builder, end, builder.integer(i64, 0), range.end);
  } else {
    const Value first = builder.subtract(builder.integer(i64, bound.gap), room);
    range.first = builder.element(Op::maximum, {first, range.first});
  }
}

KeyRange Mask::row_keys(KernelWriter& writer, Point& row) const {
  Builder& builder = writer.builder();
  const auto side = [&](int step) {
    return clamped(builder, builder.cast(row.value(step), i64), builder.integer(i64, -kLargestSide),
                   builder.integer(i64, kLargestSide));
  };
  const KeyRange whole = whole_range(writer, row);
  KeyRange range = whole;
  for (const Bound& bound : bounds_) {
    const Value larger = side(bound.larger);
    narrow(builder, range, bound, builder.subtract(larger, side(bound.smaller)));
  }
  range.first =
      bounds_first() ? builder.element(Op::minimum, {range.first, whole.end}) : range.first;
  return in_index_type(writer, range);
}

std::vector<Sweep> Mask::sweeps_of(KernelWriter& writer, const RowSpan& rows) const {
  const auto wide = [&](const Index& index) {
    return writer.builder().cast(writer.indices().emit(index), i64);
  };
  const Index& heads = problem_.group().extent;
  std::vector<Sweep> sweeps = {
      {problem_.queries(), wide(floor_div(rows.first, heads)), wide(floor_div(rows.last, heads))}};
  if (heads != 1) {
    sweeps.push_back({problem_.group(), wide(0), wide(heads - 1)});
  }
  return sweeps;
}

TileKeys Mask::tile_keys(KernelWriter& writer, const RowSpan& rows) const {
  Builder& builder = writer.builder();
  Point corner(writer, problem_.position({.batch = rows.batch, .row = rows.first}), 1);
  std::vector<Sweep> sweeps = sweeps_of(writer, rows);
  sweeps.push_back({problem_.keys(), builder.integer(i64, 0), builder.integer(i64, 0)});
  Intervals intervals(writer, corner, std::move(sweeps));
  const KeyRange whole = whole_range(writer, corner);
  TileKeys keys = {whole, whole};
  for (const Bound& bound : bounds_) {
    const Interval smaller = intervals.of(bound.smaller);
    const Interval larger = intervals.of(bound.larger);
    const Value known = builder.both(smaller.known, larger.known);
    const auto room = [&](Value top, Value bottom, std::int64_t otherwise) {
      const Value difference = builder.subtract(top, bottom);
      return builder.where(known, difference, builder.integer(i64, otherwise));
    };
    narrow(builder, keys.needed, bound, room(larger.high, smaller.low, kLargestSide));
    narrow(builder, keys.common, bound, room(larger.low, smaller.high, -kLargestSide));
  }
  for (KeyRange* range : {&keys.needed, &keys.common}) {
    range->first =
        bounds_first() ? builder.element(Op::minimum, {range->first, whole.end}) : range->first;
    *range = in_index_type(writer, *range);
  }
  return keys;
}

Value Mask::keeps(KernelWriter& writer, Point& point) const {
  Builder& builder = writer.builder();
  Value all;
  for (const auto& [step, is_negated] : residue_) {
    const Value value = point.value(step);
    all = builder.both(all, is_negated ? builder.element(Op::invert, {value}) : value);
  }
  return all;
}

Interval Mask::keeps_block(KernelWriter& writer, const RowSpan& rows, Value first_key,
                           Value last_key) const {
  Builder& builder = writer.builder();
  Point corner(writer, problem_.position({.batch = rows.batch, .row = rows.first}), 1);
  std::vector<Sweep> sweeps = sweeps_of(writer, rows);
  sweeps.push_back({problem_.keys(), builder.cast(first_key, i64), builder.cast(last_key, i64)});
  Intervals intervals(writer, corner, std::move(sweeps));
  Interval all = {builder.integer(boolean, 1), builder.integer(boolean, 1)};
  for (const auto& [step, is_negated] : residue_) {
    const Interval part = intervals.of(step);
    all.low =
        builder.both(all.low, is_negated ? builder.element(Op::invert, {part.high}) : part.low);
    all.high =
        builder.both(all.high, is_negated ? builder.element(Op::invert, {part.low}) : part.high);
  }
  return all;
}

}  // namespace kiln::codegen::attention
