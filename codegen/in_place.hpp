#pragma once

#include <vector>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// Makes `bodies`, which write tensor `result`, leave it in the buffer of tensor `argument`.
/// They write there directly if no element is read after it has been overwritten. Otherwise the
/// result becomes a temporary, a copy is appended, and this returns false.
bool write_in_place(ProgramBuilder& program, std::vector<Body>& bodies, int result, int argument);

}  // namespace kiln::codegen
