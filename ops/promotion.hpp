// Which dtype an operation works in. The rules are PyTorch's; docs/numbers.md states them.
#pragma once

#include <vector>

#include "base/dtype.hpp"
#include "kiln/expr.hpp"

namespace kiln::ops {

/// The dtype in which two tensors of equal standing meet.
DType promote(DType a, DType b);

/// The same for operands: a tensor outranks a rank-0 value, and that outranks a number.
DType common_dtype(const std::vector<Expr>& operands);

/// The dtype of `x`. This refuses i4, which is only for storage.
DType arithmetic_dtype(const Expr& x);

/// The dtype of a fractional function of `dtype`.
constexpr DType float_dtype(DType dtype) {
  return is_float(dtype) ? dtype : f32;
}

/// The dtype in which elements of `dtype` are combined and compared.
constexpr DType working_dtype(DType dtype) {
  if (dtype == boolean) {
    return u8;
  }
  return is_small_float(dtype) ? f32 : dtype;
}

/// `x` in the dtype in which a fractional function of it works: f32 or f64.
Expr widened(const Expr& x);

/// `value` cast to the dtype of `x`, into which it is to be written. This refuses a cast that
/// promotion would not make.
Expr adopted(const Expr& value, const Expr& x);

}  // namespace kiln::ops
