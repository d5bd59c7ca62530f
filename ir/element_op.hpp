#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/dtype.hpp"

namespace kiln::ir {

/// The elementwise primitives, shared by the graph IR and the kernel IR.
///
/// Operands and result have one dtype, but for casts, comparisons and the condition of `where`.
/// On a small float an operation is done in f32 and rounded once. Integers wrap.
enum class ElementOp : std::uint8_t {
  cast,     ///< To the result's dtype, as Scalar::cast.
  bitcast,  ///< Between dtypes of one width; not bool or i4.

  negative,
  abs,
  invert,  ///< Bitwise on integers, logical on bool.
  floor,
  ceil,
  round,  ///< Ties to even.
  sqrt,
  rsqrt,
  exp,
  exp2,
  expm1,
  log,
  log2,
  log10,
  log1p,
  sin,
  cos,
  tan,
  arcsin,
  arccos,
  arctan,
  sinh,
  cosh,
  tanh,
  arcsinh,
  arccosh,
  arctanh,
  erf,

  // f32 only, for use inside named compositions: one hardware instruction where there is one.
  // The relative error is under 2^-20, and denormal operands and results may be flushed to zero.
  fast_exp2,
  fast_reciprocal,

  add,
  subtract,
  multiply,
  divide,        ///< Floats only.
  floor_divide,  ///< As NumPy's. An integer divided by 0 gives 0, as do `mod` and `fmod`.
  mod,           ///< Has the sign of the divisor.
  fmod,          ///< Has the sign of the dividend.
  power,         ///< An integer to a negative power is 0 unless the base is 1 or -1, as in PyTorch.
  arctan2,
  maximum,  ///< Propagates NaN; -0.0 is less than 0.0.
  minimum,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,   ///< A count that is negative or not under the width shifts every bit out.
  shift_right,  ///< Arithmetic on signed integers.
  equal,
  not_equal,
  less,
  less_equal,

  where,
  fma,  ///< `a * b + c`, rounded once. It stays last, for the count below.
};

inline constexpr int kElementOpCount = static_cast<int>(ElementOp::fma) + 1;

/// The enumerator's name, which is NumPy's where NumPy has the operation.
std::string_view name_of(ElementOp op);

/// The name of its f64 function in C's maths library and the GPU vendors', where they have one.
std::string_view c_name_of(ElementOp op);

/// Whether every device gives the same bits for `op`, NaN's payload aside.
bool is_exactly_rounded(ElementOp op);

int arity_of(ElementOp op);
bool is_comparison(ElementOp op);

/// Whether the operation is defined on operands of `dtype`.
bool accepts(ElementOp op, DType dtype);

/// Roughly the instructions that one f32 element takes; fusion weighs recomputation with it.
int cost_of(ElementOp op);

}  // namespace kiln::ir
