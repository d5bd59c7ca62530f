#include "codegen/schedule/reducer.hpp"

#include <cmath>
#include <numeric>

#include "base/dtype.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;
using ir::ReduceOp;

bool finds_position(ReduceOp op) {
  return op == ReduceOp::argmax || op == ReduceOp::argmin;
}

// Waves exchange nothing narrower than 32 bits.
DType widened(DType dtype) {
  return dtype_bits(dtype) < 32 ? i32 : dtype;
}

Scalar extreme(DType dtype, bool highest) {
  return Scalar::from_double(dtype, highest ? INFINITY : -INFINITY);
}

Scalar identity_of(const Step& step, DType dtype) {
  switch (step.reduce) {
    case ReduceOp::sum:
      // An empty sum is 0.0, but only -0.0 leaves a running sum's first element as it is.
      return Scalar::from_double(dtype, step.kind == Step::Kind::scan ? -0.0 : 0.0);
    case ReduceOp::any:
      return Scalar::from_integer(dtype, 0);
    case ReduceOp::prod:
    case ReduceOp::all:
      return Scalar::from_integer(dtype, 1);
    default:
      return extreme(dtype, step.reduce == ReduceOp::min || step.reduce == ReduceOp::argmin);
  }
}

ElementOp combining_op(ReduceOp op) {
  switch (op) {
    case ReduceOp::sum:
      return ElementOp::add;
    case ReduceOp::prod:
      return ElementOp::multiply;
    case ReduceOp::max:
    case ReduceOp::any:
      return ElementOp::maximum;
    default:
      return ElementOp::minimum;
  }
}

}  // namespace

std::vector<DType> partial_dtypes(const Body& body, int step, DType index_dtype) {
  const Step& anchor = body.steps[step];
  const DType value = widened(body.steps[anchor.operands[0]].dtype);
  return finds_position(anchor.reduce) ? std::vector{value, index_dtype} : std::vector{value};
}

Reducer::Reducer(KernelWriter& writer, int step)
    : builder_(writer.builder()),
      indices_(writer.indices()),
      number_(step),
      step_(writer.body().steps[step]),
      input_dtype_(widened(writer.body().steps[step_.operands[0]].dtype)) {}

Partial Reducer::identity(int lanes) const {
  Partial partial = {builder_.constant(identity_of(step_, input_dtype_))};
  if (finds_position(step_.reduce)) {
    partial.push_back(builder_.constant(extreme(indices_.dtype(), true)));
  }
  return map_parts(partial, [&](Value part) { return builder_.splat(part, lanes); });
}

Partial Reducer::read(Point& point, bool folded) const {
  Partial partial = {builder_.cast(point.value(input()), input_dtype_)};
  if (finds_position(step_.reduce)) {
    partial.push_back(indices_.emit(point.locate(step_.index)));
  }
  partial = map_parts(partial, [&](Value part) { return builder_.splat(part, point.lanes()); });
  partial = folded ? fold_lanes(partial) : partial;
  return where(point.mask(), partial, identity(builder_.lanes_of(partial[0])));
}

Partial Reducer::where(Value condition, const Partial& a, const Partial& b) const {
  Partial chosen;
  for (std::size_t part = 0; part < a.size(); ++part) {
    chosen.push_back(builder_.where(condition, a[part], b[part]));
  }
  return chosen;
}

Partial Reducer::combine(const Partial& a, const Partial& b) const {
  if (!finds_position(step_.reduce)) {
    return {builder_.element(combining_op(step_.reduce), {a[0], b[0]})};
  }
  const auto either = [&](Value x, Value y) { return builder_.element(ElementOp::bit_or, {x, y}); };
  const Value is_earlier = builder_.less(b[1], a[1]);
  const Value is_better =
      step_.reduce == ReduceOp::argmax ? builder_.less(a[0], b[0]) : builder_.less(b[0], a[0]);
  Value wins = either(is_better, builder_.both(builder_.equal(a[0], b[0]), is_earlier));
  if (is_float(input_dtype_)) {
    const Value is_nan = builder_.element(ElementOp::not_equal, {b[0], b[0]});
    wins = either(wins, builder_.both(is_nan, either(builder_.equal(a[0], a[0]), is_earlier)));
  }
  return where(wins, b, a);
}

Partial Reducer::combine_all(std::vector<Partial> partials) const {
  for (std::size_t distance = 1; distance < partials.size(); distance *= 2) {
    for (std::size_t i = 0; i + distance < partials.size(); i += 2 * distance) {
      partials[i] = combine(partials[i], partials[i + distance]);
    }
  }
  return partials.front();
}

Partial Reducer::fold_lanes(Partial partial) const {
  for (int lanes = builder_.lanes_of(partial[0]) / 2; lanes > 0; lanes /= 2) {
    const auto half = [&](int first) {
      std::vector<int> selection(lanes);
      std::iota(selection.begin(), selection.end(), first);
      return map_parts(partial, [&](Value part) { return builder_.pick({part}, selection); });
    };
    const Partial low = half(0);
    partial = combine(low, half(lanes));
  }
  return partial;
}

Value Reducer::result(const Partial& partial) const {
  if (step_.dtype == boolean) {
    return builder_.with_integer(ElementOp::not_equal, partial[0], 0);
  }
  return builder_.cast(partial.back(), step_.dtype);
}

Partial map_parts(const Partial& partial, const std::function<Value(Value)>& function) {
  Partial mapped;
  for (const Value part : partial) {
    mapped.push_back(function(part));
  }
  return mapped;
}

Accumulator::Accumulator(Builder& builder, const Partial& initial)
    : builder_(builder),
      variables_(map_parts(initial, [&](Value part) { return builder.variable(part); })) {}

Partial Accumulator::read() const {
  return map_parts(variables_, [&](Value variable) { return builder_.read(variable); });
}

void Accumulator::assign(const Partial& partial) const {
  for (std::size_t part = 0; part < partial.size(); ++part) {
    builder_.assign(variables_[part], partial[part]);
  }
}

}  // namespace kiln::codegen
