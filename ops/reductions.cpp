// Reductions and scans.
#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::ReduceOp;

namespace {

// The axes are dropped last, so that all arithmetic is on the shape that the reduction has.
Expr finished(const Expr& kept, DType dtype, const std::vector<int>& axes, bool keepdims) {
  const Expr result = cast(kept, dtype);
  return keepdims ? result : reshaped(result, without(shape_of(result), axes));
}

// The terms of a sum or a product, and the dtype of its result.
struct Terms {
  Expr values;
  DType dtype;
};

Terms terms_of(const Expr& x, std::optional<DType> requested) {
  const DType dtype = requested.value_or(is_float(arithmetic_dtype(x)) ? x.dtype() : i64);
  const Expr values = cast(x, dtype);
  return {cast(values, arithmetic_dtype(values) == boolean ? i64 : working_dtype(dtype)), dtype};
}

Expr total(ReduceOp op, const Operand& x, const Axes& axis, const SumOptions& options) {
  const Call call(ir::name_of(op), x);
  const std::vector<int> axes = resolve_axes(axis, x.rank());
  const Terms terms = terms_of(x, options.dtype);
  return finished(reduced(op, terms.values, axes), terms.dtype, axes, options.keepdims);
}

Expr selected(ReduceOp op, const Operand& x, const Axes& axis, const ReduceOptions& options,
              DType dtype) {
  const Call call(ir::name_of(op), x);
  const std::vector<int> axes = resolve_axes(axis, x.rank());
  const DType working = working_dtype(arithmetic_dtype(x));
  const bool is_logic = op == ReduceOp::any || op == ReduceOp::all;
  const Expr kept = reduced(op, cast(x, is_logic ? boolean : working), axes);
  return finished(kept, dtype, axes, options.keepdims);
}

Expr variance(const Expr& x, const std::vector<int>& axes, double ddof) {
  const Expr wide = widened(x);
  const Expr deviation = wide - averaged(wide, axes);
  return averaged(deviation * deviation, axes, ddof);
}

Expr scanned(ReduceOp op, const Expr& x, std::optional<int> axis, std::optional<DType> dtype) {
  const Terms terms = terms_of(axis ? x : flattened(x), dtype);
  const Expr& values = terms.values;
  const ir::Scan scan = {op, resolve_axis(axis.value_or(0), values.rank())};
  return cast(make(scan, values.dtype(), shape_of(values), {values}), terms.dtype);
}

}  // namespace

Expr sum(const Operand& x, const Axes& axis, const SumOptions& options) {
  return total(ReduceOp::sum, x, axis, options);
}

Expr prod(const Operand& x, const Axes& axis, const SumOptions& options) {
  return total(ReduceOp::prod, x, axis, options);
}

Expr mean(const Operand& x, const Axes& axis, const SumOptions& options) {
  const Call call("mean", x);
  const std::vector<int> axes = resolve_axes(axis, x.rank());
  const DType dtype = options.dtype.value_or(float_dtype(arithmetic_dtype(x)));
  if (!is_float(dtype)) {
    reject(ErrorKind::dtype, "the dtype must be a float, not {}", dtype_name(dtype));
  }
  return finished(averaged(widened(cast(x, dtype)), axes), dtype, axes, options.keepdims);
}

Expr max(const Operand& x, const Axes& axis, const ReduceOptions& options) {
  return selected(ReduceOp::max, x, axis, options, x.dtype());
}

Expr min(const Operand& x, const Axes& axis, const ReduceOptions& options) {
  return selected(ReduceOp::min, x, axis, options, x.dtype());
}

Expr any(const Operand& x, const Axes& axis, const ReduceOptions& options) {
  return selected(ReduceOp::any, x, axis, options, boolean);
}

Expr all(const Operand& x, const Axes& axis, const ReduceOptions& options) {
  return selected(ReduceOp::all, x, axis, options, boolean);
}

Expr argmax(const Operand& x, const Axes& axis, const ReduceOptions& options) {
  return selected(ReduceOp::argmax, x, axis, options, i64);
}

Expr argmin(const Operand& x, const Axes& axis, const ReduceOptions& options) {
  return selected(ReduceOp::argmin, x, axis, options, i64);
}

Expr var(const Operand& x, const Axes& axis, const VarianceOptions& options) {
  const Call call("var", x);
  const std::vector<int> axes = resolve_axes(axis, x.rank());
  return finished(variance(x, axes, options.ddof), float_dtype(x.dtype()), axes, options.keepdims);
}

Expr stddev(const Operand& x, const Axes& axis, const VarianceOptions& options) {
  const Call call("std", x);
  const std::vector<int> axes = resolve_axes(axis, x.rank());
  const Expr kept = sqrt(variance(x, axes, options.ddof));
  return finished(kept, float_dtype(x.dtype()), axes, options.keepdims);
}

Expr cumsum(const Operand& x, std::optional<int> axis, std::optional<DType> dtype) {
  const Call call("cumsum", x);
  return scanned(ReduceOp::sum, x, axis, dtype);
}

Expr cumprod(const Operand& x, std::optional<int> axis, std::optional<DType> dtype) {
  const Call call("cumprod", x);
  return scanned(ReduceOp::prod, x, axis, dtype);
}

}  // namespace kiln
