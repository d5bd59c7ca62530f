// What a launch moves and computes, as the profiler reports it.
#pragma once

#include <span>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// Gives `body` the description and the arithmetic of the group that it was built from.
void describe_work(const ir::Group& group, Body& body);

/// For a kernel that emits `body`, and may write the tensors in `written`.
plan::Work work_of(ProgramBuilder& program, const Body& body, std::span<const Binding> bindings,
                   std::span<const int> written);

}  // namespace kiln::codegen
