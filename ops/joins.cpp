// Concatenation, and padding, which is built on it.
#include <algorithm>
#include <span>

#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;

namespace {

const Expr& first_of(const std::vector<Expr>& arrays) {
  if (arrays.empty()) {
    reject(ErrorKind::argument, "it needs at least one array");
  }
  return arrays.front();
}

// Joining is no arithmetic, so it takes i4 too.
DType joined_dtype(const std::vector<Expr>& arrays) {
  const bool is_packed = std::ranges::count(arrays, i4, &Expr::dtype) == std::ssize(arrays);
  return is_packed ? i4 : common_dtype(arrays);
}

// Where in an axis of `size` the padding at `position`, which lies outside it, is read from.
Expr source_of(const Expr& position, const Index& size, PadMode mode) {
  if (mode == PadMode::wrap) {
    return position % number(size);
  }
  const Expr period = number(ir::max(2 * size - 2, 1));
  const Expr phase = position % period;
  return minimum(phase, period - phase);
}

// The `width` elements that continue `x` along `axis` from position `first`.
Expr border(const Expr& x, int axis, const Index& first, const Index& width, PadMode mode) {
  const Index& size = shape_of(x)[axis];
  if (width == 0) {
    return sliced(x, axis, 0, 0);
  }
  if (size == 0) {
    reject(ErrorKind::shape, "axis {} is empty, so only a constant can pad it", axis);
  }
  const bool is_after = first == size;
  if (mode == PadMode::edge) {
    return stretched(sliced(x, axis, is_after ? size - 1 : 0, 1),
                     resized(shape_of(x), axis, width));
  }
  if (!ir::provably_less(width, size)) {
    return take(x, source_of(iota(width) + number(first), size, mode), axis);
  }
  if (mode == PadMode::wrap) {
    return sliced(x, axis, is_after ? 0 : size - width, width);
  }
  return sliced(x, axis, is_after ? size - 2 : width, width, -1);
}

struct Margins {
  int axis;
  Index before;
  Index after;
};

// Every piece is cut from `x` and padded by itself. An array that was padded along one axis first
// would have three uses, and so be stored.
Expr continued(const Expr& x, std::span<const Margins> margins, PadMode mode) {
  if (margins.empty()) {
    return x;
  }
  const auto& [axis, before, after] = margins.front();
  std::vector<Expr> pieces = {border(x, axis, -before, before, mode), x,
                              border(x, axis, shape_of(x)[axis], after, mode)};
  for (Expr& piece : pieces) {
    piece = continued(piece, margins.subspan(1), mode);
  }
  return concatenate(pieces, axis);
}

Index width_of(const Dim& width) {
  if (width.constant().value_or(0) < 0) {
    reject(ErrorKind::argument, "a width can't be negative");
  }
  return Access::index(width);
}

}  // namespace

Expr concatenate(const std::vector<Expr>& arrays, int axis, std::source_location where) {
  const Call call("concatenate", where, arrays);
  const Expr& first = first_of(arrays);
  axis = resolve_axis(axis, first.rank());
  const DType dtype = joined_dtype(arrays);
  std::vector<Expr> parts;
  Index total = 0;
  for (const Expr& array : arrays) {
    if (array.rank() != first.rank()) {
      reject(ErrorKind::shape, "the arrays have ranks {} and {}", first.rank(), array.rank());
    }
    const Index& size = shape_of(array)[axis];
    const Expr part = matched(cast(array, dtype), resized(shape_of(first), axis, size));
    if (size != 0) {
      parts.push_back(part);
      total = total + size;
      check_formula(total);
    }
  }
  if (parts.size() <= 1) {
    return parts.empty() ? cast(first, dtype) : parts.front();
  }
  return make(ir::Concat{axis}, dtype, resized(shape_of(first), axis, total), parts);
}

Expr stack(const std::vector<Expr>& arrays, int axis, std::source_location where) {
  const Call call("stack", where, arrays);
  const Expr& first = first_of(arrays);
  const DType dtype = joined_dtype(arrays);
  std::vector<Expr> layers;
  layers.reserve(arrays.size());
  for (const Expr& array : arrays) {
    layers.push_back(expand_dims(matched(cast(array, dtype), shape_of(first)), axis));
  }
  return concatenate(layers, axis);
}

Expr pad(const Operand& x, const std::vector<PadWidth>& widths, const PadOptions& options) {
  const Call call("pad", x);
  if (widths.size() != 1 && std::ssize(widths) != x.rank()) {
    reject(ErrorKind::shape, "it needs a (before, after) pair for each of {} axes, but got {}",
           x.rank(), widths.size());
  }
  const Operand fill = options.constant_values.value_or(0);
  if (fill.rank() != 0 || (options.constant_values && options.mode != PadMode::constant)) {
    reject(ErrorKind::argument, "constant_values must be one value, and needs the constant mode");
  }
  Expr result = x;
  std::vector<Margins> margins;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const PadWidth& width = widths[widths.size() == 1 ? 0 : axis];
    const Index before = width_of(width.before);
    const Index after = width_of(width.after);
    if (options.mode == PadMode::constant) {
      result = padded(result, axis, before, after, fill);
    } else if (before != 0 || after != 0) {
      margins.push_back({axis, before, after});
    }
  }
  // Two axes at a time, since each triples the pieces.
  for (std::span<const Margins> left = margins; !left.empty();) {
    const std::size_t count = std::min<std::size_t>(left.size(), 2);
    result = continued(result, left.first(count), options.mode);
    left = left.subspan(count);
  }
  return result;
}

}  // namespace kiln
