#pragma once

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// Adds the launches that compute a body of kind `sort`, on a GPU or the CPU.
void schedule_sort(ProgramBuilder& program, const Body& body);

}  // namespace kiln::codegen
