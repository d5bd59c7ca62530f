#pragma once

#include "codegen/body/body.hpp"
#include "codegen/kernel/builder.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen::cpu {

/// Turns round a square of vectors.
std::vector<Value> transposed(Builder& builder, std::vector<Value> vectors);

/// Schedules a map in tiles if it reads across the order in which it writes, and says whether it
/// did.
bool try_schedule_transpose(ProgramBuilder& program, const Body& body);

}  // namespace kiln::codegen::cpu
