#pragma once

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// Adds the launches that compute a body of kind `matmul` on a GPU.
void schedule_matmul(ProgramBuilder& program, Body body);

}  // namespace kiln::codegen
