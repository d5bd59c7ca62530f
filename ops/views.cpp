// Operations that only rearrange elements.
#include <algorithm>

#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;
using ir::Indices;

namespace {

// Fills in the size that is -1, if there is one.
Indices completed(Indices shape, const Index& elements) {
  const auto unknown = std::ranges::find(shape, Index(-1));
  if (unknown == shape.end()) {
    return shape;
  }
  *unknown = 1;
  if (std::ranges::count(shape, Index(-1)) != 0) {
    reject(ErrorKind::shape, "only one size may be -1");
  }
  const Index rest = ir::product(shape);
  if (rest == 0) {
    reject(ErrorKind::shape, "-1 can't be worked out beside a size of 0");
  }
  *unknown = ir::floor_div(elements, rest);
  return shape;
}

// The positions `first`, `first + 1`, ... that Python's `start:stop` covers. `count` is negative
// where the bounds cross. Each case is spelled so that slices of equal length, such as `[1:]` and
// `[:-1]`, get the same formula.
struct Interval {
  Index first;
  Index count;
};

Interval interval_of(const Index& size, const Index& start, const std::optional<Index>& stop) {
  const auto from_front = [&](const Index& bound) {
    const Index is_negative = ir::min(ir::max(-bound, 0), 1);
    return bound + size * is_negative;
  };
  Index end = size;
  if (stop) {
    end = ir::provably_less(*stop, 0) ? size + *stop : ir::min(from_front(*stop), size);
  }
  const Index begin = from_front(start);
  if (ir::provably_non_negative(begin)) {
    return {begin, end - begin};
  }
  return {ir::max(begin, 0), ir::min(end - begin, end)};
}

}  // namespace

Expr reshape(const Operand& x, const Dims& shape) {
  const Call call("reshape", x);
  const Indices given = Access::indices(shape);
  for (const Index& size : given) {
    if (size.constant().value_or(0) < -1) {
      reject(ErrorKind::shape, "the shape {} has a negative size", ir::to_string(given));
    }
  }
  const Index elements = ir::product(shape_of(x));
  const Indices sizes = completed(given, elements);
  if (!may_match(elements, ir::product(sizes))) {
    reject(ErrorKind::shape, "{} elements do not fill the shape {}", elements.to_string(),
           ir::to_string(given));
  }
  return reshaped(x, sizes);
}

Expr transpose(const Operand& x, const Axes& axes) {
  const Call call("transpose", x);
  std::vector<int> order = resolve_axes(axes, x.rank());
  if (!axes.list) {
    std::ranges::reverse(order);
  }
  if (std::ssize(order) != x.rank()) {
    reject(ErrorKind::shape, "it needs the new order of all {} axes, but got {}", x.rank(),
           order.size());
  }
  if (std::ranges::is_sorted(order)) {
    return x;
  }
  Indices shape;
  for (const int axis : order) {
    shape.push_back(shape_of(x)[axis]);
  }
  return make(ir::Transpose{order}, x.dtype(), shape, {x});
}

Expr swapaxes(const Operand& x, int axis1, int axis2) {
  const Call call("swapaxes", x);
  std::vector<int> order = resolve_axes({}, x.rank());
  std::swap(order[resolve_axis(axis1, x.rank())], order[resolve_axis(axis2, x.rank())]);
  return transpose(x, order);
}

Expr broadcast_to(const Operand& x, const Dims& shape) {
  const Call call("broadcast_to", x);
  return stretched(x, Access::indices(shape));
}

Expr squeeze(const Operand& x, const Axes& axis) {
  const Call call("squeeze", x);
  std::vector<int> axes;
  for (const int candidate : resolve_axes(axis, x.rank())) {
    const Index& size = shape_of(x)[candidate];
    if (is_single(size)) {
      axes.push_back(candidate);
    } else if (axis.list) {
      reject(ErrorKind::shape, "axis {} has size {}, not 1", candidate, size.to_string());
    }
  }
  return reshaped(x, without(shape_of(x), axes));
}

Expr expand_dims(const Operand& x, const Axes& axis) {
  const Call call("expand_dims", x);
  if (!axis.list) {
    reject(ErrorKind::argument, "it needs an axis");
  }
  std::vector<int> axes = resolve_axes(axis, x.rank() + static_cast<int>(axis.list->size()));
  std::ranges::sort(axes);
  Indices shape = shape_of(x);
  for (const int added : axes) {
    shape.insert(shape.begin() + added, 1);
  }
  return reshaped(x, shape);
}

Expr flip(const Operand& x, const Axes& axis) {
  const Call call("flip", x);
  Expr result = x;
  for (const int flipped : resolve_axes(axis, x.rank())) {
    result = slice(result, flipped, {.step = -1});
  }
  return result;
}

Expr slice(const Operand& x, int axis, const SliceBounds& bounds) {
  const Call call("slice", x);
  axis = resolve_axis(axis, x.rank());
  if (bounds.step == 0) {
    reject(ErrorKind::argument, "the step can't be 0");
  }
  // Going backwards is going forwards through the mirror image, in which `i` is called `~i`.
  const bool backwards = bounds.step < 0;
  const auto forwards = [&](const std::optional<Dim>& bound) -> std::optional<Index> {
    if (!bound) {
      return std::nullopt;
    }
    return backwards ? -1 - Access::index(*bound) : Access::index(*bound);
  };
  const Index& size = shape_of(x)[axis];
  const Interval covered =
      interval_of(size, forwards(bounds.start).value_or(0), forwards(bounds.stop));
  const Index count =
      ir::ceil_div(ir::max(covered.count, 0), backwards ? -Index(bounds.step) : bounds.step);
  return sliced(x, axis, backwards ? size - 1 - covered.first : covered.first, count, bounds.step);
}

}  // namespace kiln
