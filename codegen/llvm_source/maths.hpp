#pragma once

#include <optional>

#include "codegen/llvm_source/function.hpp"

namespace kiln::codegen::llvm_source {

/// `op` on `x`, an f32 or f64, within 4 ulp and in vector instructions; or nothing, if it is left
/// to the C library. A lane's result depends on that lane's operand alone, whatever the width.
std::optional<Term> vector_function(ir::ElementOp op, const Term& x);

}  // namespace kiln::codegen::llvm_source
