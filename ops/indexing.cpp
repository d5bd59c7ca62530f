// Operations whose positions are data: gathers, scatters, updates and sorts.
#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;
using ir::Indices;

namespace {

// `indices` as i32 or i64.
Expr as_positions(const Expr& indices) {
  const DType dtype = arithmetic_dtype(indices);
  if (!is_integer(dtype)) {
    reject(ErrorKind::dtype, "indices must be integers, not {}", dtype_name(dtype));
  }
  return cast(indices, dtype == i32 || dtype_bits(dtype) < 32 ? i32 : i64);
}

void require_same_rank(const Expr& x, const Expr& other, std::string_view role) {
  if (other.rank() != x.rank()) {
    reject(ErrorKind::shape, "the {} must have rank {}, not {}", role, x.rank(), other.rank());
  }
}

// Axes other than `axis` are broadcast.
Expr gathered(const Expr& x, const Expr& indices, int axis, bool wrap_negative) {
  const Indices others =
      broadcast_shapes(resized(shape_of(x), axis, 1), resized(shape_of(indices), axis, 1));
  const Indices shape = resized(others, axis, shape_of(indices)[axis]);
  const ir::Gather gather = {axis, wrap_negative && is_signed_integer(indices.dtype())};
  return make(gather, arithmetic_dtype(x), shape,
              {stretched(x, resized(others, axis, shape_of(x)[axis])),
               stretched(as_positions(indices), shape)});
}

// The axes of `indices` take the place of `axis`.
Expr looked_up(const Expr& x, const Expr& indices, int axis, bool wrap_negative) {
  const Expr line = reshaped(indices, along(axis, x.rank(), ir::product(shape_of(indices))));
  Indices shape = without(shape_of(x), {axis});
  shape.insert(shape.begin() + axis, shape_of(indices).begin(), shape_of(indices).end());
  return reshaped(gathered(x, line, axis, wrap_negative), shape);
}

Expr element_at(const Expr& x, int axis, const Index& index) {
  const Index& size = shape_of(x)[axis];
  const Index position = index + size * ir::min(ir::max(-index, 0), 1);
  if (ir::provably_less(position, 0) || ir::provably_non_negative(position - size)) {
    reject(ErrorKind::shape, "index {} is out of range for axis {}, of size {}", index.to_string(),
           axis, size.to_string());
  }
  return reshaped(sliced(x, axis, position, 1), without(shape_of(x), {axis}));
}

void require_no_larger(const Index& part, const Index& whole, std::string_view role, int axis) {
  if (ir::provably_less(whole, part)) {
    reject(ErrorKind::shape, "along axis {}, the size of {} is {}, which is more than {}", axis,
           role, part.to_string(), whole.to_string());
  }
}

Expr sort_order(const Expr& x, int axis, bool descending, const Index& count) {
  const Expr keys = cast(x, working_dtype(arithmetic_dtype(x)));
  return make(ir::ArgSort{axis, descending}, i64, resized(shape_of(x), axis, count), {keys});
}

}  // namespace

Expr take(const Operand& x, const Operand& indices, std::optional<int> axis) {
  const Call call("take", x, indices);
  const Expr data = axis ? Expr(x) : flattened(x);
  const int resolved = resolve_axis(axis.value_or(0), data.rank());
  if (const std::optional<Index> index = as_index(indices)) {
    return element_at(data, resolved, *index);
  }
  return looked_up(data, indices, resolved, true);
}

Expr take_along_axis(const Operand& x, const Operand& indices, int axis) {
  const Call call("take_along_axis", x, indices);
  require_same_rank(x, indices, "indices");
  return gathered(x, indices, resolve_axis(axis, x.rank()), true);
}

Expr embedding(const Operand& indices, const Operand& weight) {
  const Call call("embedding", indices, weight);
  if (weight.rank() != 2) {
    reject(ErrorKind::shape, "the weight must have rank 2, not {}", weight.rank());
  }
  return looked_up(weight, indices, 0, false);
}

Expr scatter_add(const Operand& x, int axis, const Operand& indices, const Operand& source) {
  const Call call("scatter_add", x, indices, source);
  axis = resolve_axis(axis, x.rank());
  require_same_rank(x, indices, "indices");
  DType working = working_dtype(arithmetic_dtype(x));
  working = dtype_bits(working) < 32 ? i32 : working;
  Expr positions = as_positions(indices);
  Expr updates = cast(adopted(source, x), working);
  if (source.rank() == 0) {
    updates = stretched(updates, shape_of(indices));
  }
  require_same_rank(x, updates, "source");
  for (int other = 0; other < x.rank(); ++other) {
    const Index& used = shape_of(indices)[other];
    require_no_larger(used, shape_of(updates)[other], "the indices", other);
    updates = sliced(updates, other, 0, used);
    if (other != axis) {
      // PyTorch lets the indices cover only a corner of x. The rest gets -0.0, which adds nothing.
      require_no_larger(used, shape_of(x)[other], "the indices", other);
      const Index rest = shape_of(x)[other] - used;
      positions = padded(positions, other, 0, rest, Operand(0));
      updates = padded(updates, other, 0, rest, Operand(-0.0));
    }
  }
  const Expr sums = make(ir::ScatterAdd{axis, false}, working, shape_of(x),
                         {cast(x, working), positions, updates});
  return cast(sums, x.dtype());
}

Expr update_slice(const Operand& x, const Operand& update, const std::vector<Operand>& start) {
  const Call call("update_slice", x, update);
  require_same_rank(x, update, "update");
  if (std::ssize(start) > x.rank()) {
    reject(ErrorKind::shape, "there are {} starts for {} axes", start.size(), x.rank());
  }
  std::vector<Expr> operands = {x, adopted(update, x)};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Index& size = shape_of(update)[axis];
    require_no_larger(size, shape_of(x)[axis], "the update", axis);
    const Operand first = axis < std::ssize(start) ? start[axis] : Operand(0);
    if (first.rank() != 0 || !is_integer(first.dtype())) {
      reject(ErrorKind::argument, "each start must be one integer, not {}",
             ir::type_of(*Access::node(first)));
    }
    operands.push_back(cast(first, i64));
  }
  return make(ir::UpdateSlice{}, x.dtype(), shape_of(x), operands);
}

Expr argsort(const Operand& x, int axis, const SortOptions& options) {
  const Call call("argsort", x);
  axis = resolve_axis(axis, x.rank());
  return sort_order(x, axis, options.descending, shape_of(x)[axis]);
}

Expr sort(const Operand& x, int axis, const SortOptions& options) {
  const Call call("sort", x);
  return gathered(x, argsort(x, axis, options), resolve_axis(axis, x.rank()), false);
}

TopK topk(const Operand& x, const Dim& k, int axis, const TopKOptions& options) {
  const Call call("topk", x);
  axis = resolve_axis(axis, x.rank());
  require_no_larger(Access::index(k), shape_of(x)[axis], "the result", axis);
  const Expr indices = sort_order(x, axis, options.largest, Access::index(k));
  return {gathered(x, indices, axis, false), indices};
}

}  // namespace kiln
