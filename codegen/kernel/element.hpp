#pragma once

#include <span>

#include "codegen/kernel/builder.hpp"

namespace kiln::codegen {

/// The dtype in which the kernel IR holds `dtype`: fp8 as its bits in u8, i4 sign-extended in i8.
DType carrier_of(DType dtype);

/// Emits `op` with the whole meaning that the graph IR gives it, in the kernel IR's smaller
/// vocabulary. `from` is the graph's dtype of the last operand, and `to` that of the result.
/// `fast_math` allows approximate instructions for f32 division and exponentials.
Value emit_element(Builder& builder, ir::ElementOp op, std::span<const Value> operands, DType from,
                   DType to, bool fast_math = false);

/// Shorthand for a cast.
Value emit_cast(Builder& builder, Value value, DType from, DType to);

}  // namespace kiln::codegen
