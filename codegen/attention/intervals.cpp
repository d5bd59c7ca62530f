#include "codegen/attention/intervals.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/dtype.hpp"
#include "codegen/attention/problem.hpp"
#include "codegen/kernel/element.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::ElementOp;
using ir::Index;

// Known ends lie within 32 bits, so that no sum or product of them wraps in 64.
constexpr double kLargestKnown = std::numeric_limits<std::int32_t>::max();

Value either(Builder& builder, Value a, Value b) {
  return builder.element(ElementOp::bit_or, {a, b});
}

Value negated(Builder& builder, Value a) {
  return builder.element(ElementOp::invert, {a});
}

bool has_intervals(DType dtype) {
  return dtype == boolean || (is_integer(dtype) && dtype != u64 && dtype != i4);
}

}  // namespace

Intervals::Intervals(KernelWriter& writer, Point& point, std::vector<Sweep> sweeps)
    : writer_(writer),
      builder_(writer.builder()),
      point_(point),
      sweeps_(std::move(sweeps)),
      found_(writer.body().steps.size()) {
  ir::Axes axes;
  std::ranges::transform(sweeps_, std::back_inserter(axes), &Sweep::axis);
  moves_ = steps_moving_with(writer.body(), axes);
}

Interval Intervals::of(int step) {
  if (!found_[step]) {
    const Step& own = point_.steps()[step];
    found_[step] = !has_intervals(own.dtype) ? anything(i64)
                   : moves_[step]            ? compute(own)
                                             : exactly(point_.value(step));
  }
  return *found_[step];
}

Interval Intervals::exactly(Value value) {
  if (builder_.dtype_of(value) == boolean) {
    return {value, value};
  }
  const Value wide = builder_.cast(value, i64);
  return checked({wide, wide}, i64);
}

Interval Intervals::anything(DType dtype) {
  const Value no = builder_.integer(boolean, 0);
  const Value zero = builder_.integer(i64, 0);
  return dtype == boolean ? Interval{no, builder_.integer(boolean, 1)} : Interval{zero, zero, no};
}

// Ends that `dtype` can't hold would have wrapped.
Interval Intervals::checked(Interval interval, DType dtype) {
  const auto limit = [&](double wanted) {
    return builder_.constant(Scalar::from_double(dtype, wanted).cast(i64));
  };
  const Value above =
      builder_.element(ElementOp::less_equal, {limit(-kLargestKnown), interval.low});
  const Value below =
      builder_.element(ElementOp::less_equal, {interval.high, limit(kLargestKnown)});
  interval.known = builder_.both(interval.known, builder_.both(above, below));
  return interval;
}

bool Intervals::moves(const Index& index) const {
  return std::ranges::any_of(
      sweeps_, [&](const Sweep& sweep) { return depends_on(index, sweep.axis.variable); });
}

Interval Intervals::compute(const Step& step) {
  // Under a mask, an index may hold a variable that was read from memory.
  if (step.kind == Step::Kind::index && step.mask == kNoStep) {
    return of_index(step.index);
  }
  return step.kind == Step::Kind::element ? of_element(step) : anything(step.dtype);
}

Interval Intervals::of_index(const Index& index) {
  if (!moves(index)) {
    IndexEmitter& indices = writer_.indices();
    return exactly(index.is_uniform() ? indices.emit_as_i64(index)
                                      : indices.emit(point_.locate(index)));
  }
  Interval sum = of_index(index.offset());
  for (const ir::Term& term : index.terms()) {
    Interval product = of_atom(term.factors[0]);
    for (const ir::AtomPtr& factor : std::span(term.factors).subspan(1)) {
      product = checked(arithmetic(ElementOp::multiply, product, of_atom(factor)), i64);
    }
    if (term.coefficient != 1) {
      product = checked(arithmetic(ElementOp::multiply, product, of_index(term.coefficient)), i64);
    }
    sum = checked(arithmetic(ElementOp::add, sum, product), i64);
  }
  return sum;
}

Interval Intervals::of_atom(const ir::AtomPtr& atom) {
  const Index whole = Index::of(atom);
  for (const Sweep& sweep : sweeps_) {
    if (sweep.axis.variable == whole) {
      return checked({sweep.first, sweep.last}, i64);
    }
  }
  if (!moves(whole)) {
    return of_index(whole);
  }
  using Kind = ir::Atom::Kind;
  const ElementOp op = atom->kind == Kind::floor_div   ? ElementOp::floor_divide
                       : atom->kind == Kind::floor_mod ? ElementOp::mod
                       : atom->kind == Kind::min       ? ElementOp::minimum
                                                       : ElementOp::maximum;
  const Interval left = of_index(atom->left);
  return arithmetic(op, left, of_index(atom->right));
}

Interval Intervals::of_element(const Step& step) {
  const DType from = point_.steps()[step.operands.back()].dtype;
  if (!has_intervals(from)) {
    return anything(step.dtype);
  }
  std::vector<Interval> x;
  for (const int operand : step.operands) {
    x.push_back(of(operand));
  }
  if (step.element == ElementOp::where) {
    return chosen(x[0], x[1], x[2]);
  }
  if (from == boolean) {
    return of_logic(step, x);
  }
  if (is_comparison(step.element)) {
    return compared(step.element, x[0], x[1]);
  }
  switch (step.element) {
    case ElementOp::cast:
      return step.dtype == boolean ? compared(ElementOp::not_equal, x[0], of_index(0))
                                   : checked(x[0], step.dtype);
    case ElementOp::negative:
      return checked(arithmetic(ElementOp::subtract, of_index(0), x[0]), step.dtype);
    case ElementOp::abs: {
      const Interval opposite = arithmetic(ElementOp::subtract, of_index(0), x[0]);
      const Interval larger = arithmetic(ElementOp::maximum, x[0], opposite);
      return checked(arithmetic(ElementOp::maximum, larger, of_index(0)), step.dtype);
    }
    default:
      return x.size() == 2 ? checked(arithmetic(step.element, x[0], x[1]), step.dtype)
                           : anything(i64);
  }
}

Interval Intervals::of_logic(const Step& step, const std::vector<Interval>& operands) {
  const Interval& a = operands.front();
  const Interval& b = operands.back();
  switch (step.element) {
    case ElementOp::cast:
      return step.dtype == boolean
                 ? a
                 : checked({builder_.cast(a.low, i64), builder_.cast(a.high, i64)}, step.dtype);
    case ElementOp::invert:
      return {negated(builder_, a.high), negated(builder_, a.low)};
    case ElementOp::bit_and:
      return {builder_.both(a.low, b.low), builder_.both(a.high, b.high)};
    case ElementOp::bit_or:
      return {either(builder_, a.low, b.low), either(builder_, a.high, b.high)};
    case ElementOp::bit_xor:
      return chosen(a, {negated(builder_, b.high), negated(builder_, b.low)}, b);
    default:
      return anything(step.dtype);
  }
}

Interval Intervals::arithmetic(ElementOp op, const Interval& a, const Interval& b) {
  const Value known = builder_.both(a.known, b.known);
  const auto apply = [&](Value x, Value y) { return builder_.element(op, {x, y}); };
  switch (op) {
    case ElementOp::add:
    case ElementOp::minimum:
    case ElementOp::maximum:
      return {apply(a.low, b.low), apply(a.high, b.high), known};
    case ElementOp::subtract:
      return {apply(a.low, b.high), apply(a.high, b.low), known};
    case ElementOp::multiply: {
      const Value first = apply(a.low, b.low);
      Interval product = {first, first, known};
      for (const Value corner :
           {apply(a.low, b.high), apply(a.high, b.low), apply(a.high, b.high)}) {
        product.low = builder_.element(ElementOp::minimum, {product.low, corner});
        product.high = builder_.element(ElementOp::maximum, {product.high, corner});
      }
      return product;
    }
    case ElementOp::floor_divide:
    case ElementOp::mod:
    case ElementOp::shift_right:
      return divided(op, a, b);
    default:
      return anything(i64);
  }
}

// Only by one positive number. The work is in 32 bits, where a GPU divides far quicker.
Interval Intervals::divided(ElementOp op, const Interval& a, const Interval& b) {
  const Value is_positive = builder_.less(builder_.integer(i64, 0), b.low);
  const Value known = builder_.both(builder_.both(a.known, b.known),
                                    builder_.both(builder_.equal(b.low, b.high), is_positive));
  const auto apply = [&](ElementOp own, Value x) {
    const std::array operands = {builder_.cast(x, i32), builder_.cast(b.low, i32)};
    return builder_.cast(emit_element(builder_, own, operands, i32, i32), i64);
  };
  if (op != ElementOp::mod) {
    return {apply(op, a.low), apply(op, a.high), known};
  }
  const Value first_quotient = apply(ElementOp::floor_divide, a.low);
  const Value stays = builder_.equal(first_quotient, apply(ElementOp::floor_divide, a.high));
  const Value top = builder_.with_integer(ElementOp::subtract, b.low, 1);
  return {builder_.where(stays, apply(op, a.low), builder_.integer(i64, 0)),
          builder_.where(stays, apply(op, a.high), top), known};
}

Interval Intervals::compared(ElementOp op, const Interval& a, const Interval& b) {
  const auto holds = [&](ElementOp own, Value x, Value y) { return builder_.element(own, {x, y}); };
  if (op == ElementOp::less || op == ElementOp::less_equal) {
    const Value known = builder_.both(a.known, b.known);
    const Value always = builder_.both(known, holds(op, a.high, b.low));
    const Value unknown = negated(builder_, known);
    return {always, either(builder_, unknown, holds(op, a.low, b.high))};
  }
  const Interval up = compared(ElementOp::less_equal, a, b);
  const Interval down = compared(ElementOp::less_equal, b, a);
  const Interval same = {builder_.both(up.low, down.low), builder_.both(up.high, down.high)};
  return op == ElementOp::equal
             ? same
             : Interval{negated(builder_, same.high), negated(builder_, same.low)};
}

Interval Intervals::chosen(const Interval& condition, const Interval& a, const Interval& b) {
  const bool is_bool = !a.known;
  const auto pick = [&](ElementOp of_both, Value x, Value y) {
    const Value otherwise = builder_.where(condition.high, builder_.element(of_both, {x, y}), y);
    return builder_.where(condition.low, x, otherwise);
  };
  return {pick(is_bool ? ElementOp::bit_and : ElementOp::minimum, a.low, b.low),
          pick(is_bool ? ElementOp::bit_or : ElementOp::maximum, a.high, b.high),
          is_bool ? Value() : pick(ElementOp::bit_and, a.known, b.known)};
}

}  // namespace kiln::codegen::attention
