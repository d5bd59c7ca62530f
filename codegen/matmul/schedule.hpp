#pragma once

#include <string_view>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// The name of the candidate that uses no template, against which the tuner checks the others.
inline constexpr std::string_view kPlainMatmul = "a reduction";

/// Adds the launches that compute a body of kind `matmul` on a GPU.
void schedule_matmul(ProgramBuilder& program, Body body);

}  // namespace kiln::codegen
