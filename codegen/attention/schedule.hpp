#pragma once

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// Adds the launches of an attention's body, on any target.
void schedule_attention(ProgramBuilder& program, Body body);

}  // namespace kiln::codegen
