#pragma once

#include <span>

#include "codegen/llvm_source/function.hpp"

namespace kiln::codegen::llvm_source {

/// Writes an `element` instruction of the kernel IR, whose result has dtype `to`.
Term write_element(ir::ElementOp op, std::span<const Term> operands, DType to);

}  // namespace kiln::codegen::llvm_source
