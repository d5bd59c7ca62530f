#pragma once

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// Adds the launches that compute `body` on the CPU. An `update` is scheduled as a map.
void schedule_for_cpu(ProgramBuilder& program, Body body);

}  // namespace kiln::codegen
