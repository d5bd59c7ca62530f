#include "ops/nodes.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/number.hpp"
#include "ops/shapes.hpp"

namespace kiln::ops {
namespace {

using ir::Index;
using ir::Indices;

constexpr int kMaxFormulaParts = 100;

thread_local std::int64_t made = 0;

void check_shape(const Indices& shape) {
  if (std::ssize(shape) > kMaxRank) {
    reject(ErrorKind::shape, "rank {} is over the limit of {}", shape.size(), kMaxRank);
  }
  std::int64_t elements = 1;
  for (const Index& size : shape) {
    check_formula(size);
    // The range spares most sizes the cost of a proof.
    if (size.range().min < 0 && ir::provably_less(size, 0)) {
      reject(ErrorKind::shape, "the shape {} has a negative size", ir::to_string(shape));
    }
    const std::int64_t known = size.constant().value_or(1);
    if (__builtin_mul_overflow(elements, std::max<std::int64_t>(known, 1), &elements)) {
      reject(ErrorKind::shape, "the shape {} has too many elements", ir::to_string(shape));
    }
  }
}

// A slice must lie within its operand, so slicing there and back makes each call check that the
// two sizes are equal, and adds nothing to any index.
Expr respelled(const Expr& x, int axis, const Index& size) {
  const Index& own = shape_of(x)[axis];
  return sliced(sliced(sliced(x, axis, 0, size), axis, 0, own), axis, 0, size);
}

}  // namespace

Expr make(ir::Op op, DType dtype, Indices shape, const std::vector<Expr>& operands) {
  check_shape(shape);
  std::vector<ir::NodePtr> nodes;
  nodes.reserve(operands.size());
  for (const Expr& operand : operands) {
    nodes.push_back(Access::node(operand));
  }
  ++made;
  return Access::wrap(ir::make_node(std::move(op), dtype, std::move(shape), std::move(nodes)));
}

std::int64_t nodes_made() {
  return made;
}

void check_formula(const Index& formula) {
  if (ir::weight_of(formula) > kMaxFormulaParts) {
    reject(ErrorKind::shape, "the formula for a size has over {} parts", kMaxFormulaParts);
  }
}

Expr constant(Scalar value) {
  return make(ir::Constant{value}, value.dtype, {});
}

Expr iota(const Index& size) {
  return make(ir::Iota{}, i64, {size});
}

Expr cast(const Expr& x, DType dtype) {
  const ir::NodePtr& node = is_number(x) ? Access::number(x) : Access::node(x);
  if (node->dtype == dtype) {
    return Access::wrap(node);
  }
  if (const auto* known = node->as<ir::Constant>()) {
    return constant(known->value.cast(dtype));
  }
  return make(ir::Elementwise{ir::ElementOp::cast}, dtype, node->shape, {Access::wrap(node)});
}

Expr elementwise(ir::ElementOp op, std::vector<Expr> operands) {
  const DType dtype = operands.back().dtype();
  if (!ir::accepts(op, dtype)) {
    reject(ErrorKind::dtype, "it is not defined on {}", dtype_name(dtype));
  }
  Indices shape;
  for (const Expr& operand : operands) {
    shape = broadcast_shapes(shape, shape_of(operand));
  }
  for (Expr& operand : operands) {
    if (operand.rank() > 0) {
      operand = stretched(operand, shape);
    }
  }
  return make(ir::Elementwise{op}, ir::is_comparison(op) ? boolean : dtype, shape, operands);
}

Expr reshaped(const Expr& x, Indices shape) {
  return shape == shape_of(x) ? cast(x, x.dtype())
                              : make(ir::Reshape{}, x.dtype(), std::move(shape), {x});
}

Expr flattened(const Expr& x) {
  return reshaped(x, {ir::product(shape_of(x))});
}

Expr sliced(const Expr& x, int axis, const Index& start, const Index& count, std::int64_t step) {
  if (start == 0 && step == 1 && count == shape_of(x)[axis]) {
    return x;
  }
  ir::Slice view = {Indices(x.rank(), 0), std::vector<std::int64_t>(x.rank(), 1)};
  if (count != 0) {
    check_formula(start);
    view.start[axis] = start;
    view.step[axis] = count == 1 ? 1 : step;
  }
  return make(std::move(view), x.dtype(), resized(shape_of(x), axis, count), {x});
}

Expr stretched(const Expr& x, const Indices& shape) {
  if (shape_of(x) == shape) {
    return x;
  }
  const int added = static_cast<int>(shape.size()) - x.rank();
  Expr result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Index& size = shape_of(x)[axis];
    if (added < 0 || (!is_single(size) && !may_match(size, shape[axis + added]))) {
      reject(ErrorKind::shape, "{} does not broadcast to {}", ir::to_string(shape_of(x)),
             ir::to_string(shape));
    }
    const Index& wanted = shape[axis + added];
    result = respelled(result, axis, is_single(size) && size != wanted ? 1 : wanted);
  }
  return shape_of(result) == shape ? result : make(ir::Broadcast{}, x.dtype(), shape, {result});
}

Expr matched(const Expr& x, const Indices& shape) {
  if (!std::ranges::equal(shape_of(x), shape, may_match)) {
    reject(ErrorKind::shape, "an operand has the shape {} where {} is needed",
           ir::to_string(shape_of(x)), ir::to_string(shape));
  }
  Expr result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    result = respelled(result, axis, shape[axis]);
  }
  return result;
}

Expr reduced(ir::ReduceOp op, const Expr& x, std::vector<int> axes) {
  using enum ir::ReduceOp;
  const bool finds_position = op == argmax || op == argmin;
  if (axes.empty()) {
    return finds_position ? stretched(constant({i64, 0}), shape_of(x)) : x;
  }
  std::ranges::sort(axes);
  Indices shape = shape_of(x);
  for (const int axis : axes) {
    if (shape[axis] == 0 && (finds_position || op == max || op == min)) {
      reject(ErrorKind::shape, "axis {} is empty", axis);
    }
    shape[axis] = 1;
  }
  return make(ir::Reduce{op, std::move(axes)}, finds_position ? i64 : x.dtype(), shape, {x});
}

Expr averaged(const Expr& x, const std::vector<int>& axes, double ddof) {
  Index count = 1;
  for (const int axis : axes) {
    count = count * shape_of(x)[axis];
  }
  const Expr divisor = ddof == 0 ? number(count) : maximum(number(count) - ddof, 0.0);
  return reduced(ir::ReduceOp::sum, x, axes) / divisor;
}

Expr padded(const Expr& x, int axis, const Index& before, const Index& after, const Expr& fill) {
  const auto border = [&](const Index& width) {
    return stretched(cast(fill, x.dtype()), resized(shape_of(x), axis, width));
  };
  return concatenate({border(before), x, border(after)}, axis);
}

}  // namespace kiln::ops
