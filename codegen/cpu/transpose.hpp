#pragma once

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen::cpu {

/// Schedules a map in tiles if it reads across the order in which it writes, and says whether it
/// did.
bool try_schedule_transpose(ProgramBuilder& program, const Body& body);

}  // namespace kiln::codegen::cpu
