// Tensors that are made from numbers.
#include <cmath>

#include "kiln/ops.hpp"
#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/promotion.hpp"

namespace kiln {

using namespace ops;
using ir::Index;

namespace {

Index length_of_range(const Expr& start, const Expr& stop, const Expr& step) {
  const std::optional<double> stride = as_double(step);
  if (!stride || *stride == 0) {
    reject(ErrorKind::argument, "the step must be a constant other than 0");
  }
  const Expr distance = *stride > 0 ? stop - start : start - stop;
  const std::optional<Index> whole_distance = as_index(distance);
  const std::optional<Index> whole_stride = as_index(abs(step));
  if (whole_distance && whole_stride) {
    return ir::ceil_div(ir::max(*whole_distance, 0), *whole_stride);
  }
  const std::optional<double> known = as_double(distance);
  if (!known) {
    reject(ErrorKind::argument, "the bounds must be constants, or dimensions with a whole step");
  }
  const double length = std::ceil(*known / std::abs(*stride));
  if (std::isnan(length) || length >= 0x1p63) {
    reject(ErrorKind::argument, "the range has no end");
  }
  return length > 0 ? static_cast<std::int64_t>(length) : 0;
}

}  // namespace

Expr arange(const Operand& stop, std::optional<DType> dtype) {
  const Call call("arange", stop);
  return arange(0, stop, 1, dtype);
}

Expr arange(const Operand& start, const Operand& stop, const Operand& step,
            std::optional<DType> dtype) {
  const Call call("arange", start, stop, step);
  const DType natural = common_dtype({start, stop, step});
  const bool is_fractional = is_float(start.dtype()) || is_float(step.dtype());
  Expr values = cast(iota(length_of_range(start, stop, step)), is_fractional ? f64 : i64);
  if (as_double(step) != 1) {
    values = values * step;
  }
  if (as_double(start) != 0) {
    values = values + start;
  }
  return cast(values, dtype.value_or(natural));
}

Expr full(const Dims& shape, const Operand& value, std::optional<DType> dtype) {
  const Call call("full", value);
  return stretched(cast(value, dtype.value_or(value.dtype())), Access::indices(shape));
}

Expr zeros(const Dims& shape, DType dtype, std::source_location where) {
  const Call call("zeros", where);
  return full(shape, 0, dtype);
}

Expr ones(const Dims& shape, DType dtype, std::source_location where) {
  const Call call("ones", where);
  return full(shape, 1, dtype);
}

}  // namespace kiln
