// Between floats and the small numbers that stand for them. All is elementwise nodes and views, so
// that a matmul can unpack its weights as it loads them.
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

struct Range {
  double lowest;
  double highest;
};

Range range_of(DType dtype) {
  switch (dtype) {
    case i4:
      return {-8, 7};
    case i8:
      return {-128, 127};
    case f8e4m3:
      return {-448, 448};
    case f8e5m2:
      return {-57344, 57344};
    default:
      reject(ErrorKind::dtype, "quantised values are i8, i4, f8e4m3 or f8e5m2, not {}",
             dtype_name(dtype));
  }
}

// A scale or an offset in f32, with each element repeated over its group of `values`.
Expr spread(std::string_view what, const Expr& per_group, const Expr& values) {
  Expr wide = cast(per_group, f32);
  if (wide.rank() == 0) {
    return wide;
  }
  const Indices& shape = shape_of(values);
  if (wide.rank() != values.rank()) {
    reject(ErrorKind::shape, "the {} must have rank 0, or rank {} as the values do", what,
           values.rank());
  }
  const int last = values.rank() - 1;
  const Index& groups = shape_of(wide)[last];
  if (groups == 1 || groups == shape[last]) {
    return stretched(wide, shape);
  }
  // Where a size is named, the reshape below makes each call check this.
  const Index each_size = ir::floor_div(shape[last], ir::max(groups, 1));
  if ((shape[last] - groups * each_size).constant().value_or(0) != 0) {
    reject(ErrorKind::shape, "{} values do not make {} equal groups, one for each {}",
           shape[last].to_string(), groups.to_string(), what);
  }
  Indices grouped = resized(shape, last, groups);
  const Expr each = expand_dims(stretched(wide, grouped), -1);
  grouped.push_back(each_size);
  return reshaped(stretched(each, grouped), shape);
}

void require_float(std::string_view what, DType dtype) {
  if (!is_float(dtype)) {
    reject(ErrorKind::dtype, "the {} must be a float, not {}", what, dtype_name(dtype));
  }
}

}  // namespace

Expr quantize(const Operand& x, const Operand& scale, DType dtype, const OptionalOperand& offset) {
  const Call call("quantize", x, scale, offset);
  const Range range = range_of(dtype);
  require_float("input", x.dtype());
  const Expr wide = cast(x, f32);
  const Expr centered = offset ? wide - spread("offset", *offset, x) : wide;
  const Expr step = spread("scale", scale, x);
  // A scale that was worked out from a group of zeros is 0, and must not turn them into NaN.
  const Expr steps = where(step == 0, 0.0, centered / step);
  return cast(clip(is_float(dtype) ? steps : round(steps), range.lowest, range.highest), dtype);
}

Expr dequantize(const Operand& q, const Operand& scale, const OptionalOperand& offset,
                std::optional<DType> out_dtype) {
  const Call call("dequantize", q, scale, offset);
  range_of(q.dtype());
  const DType dtype = out_dtype.value_or(is_number(scale) ? f32 : scale.dtype());
  require_float(out_dtype ? "result" : "scale", dtype);
  const Expr steps = cast(q, f32);
  const Expr step = spread("scale", scale, q);
  if (!offset) {
    return cast(steps * step, dtype);
  }
  return cast(elementwise(ir::ElementOp::fma, {steps, step, spread("offset", *offset, q)}), dtype);
}

}  // namespace kiln
