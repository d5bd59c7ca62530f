// Calls of a user's scalar device function from a generated kernel.
#pragma once

#include <span>

#include "codegen/body/body.hpp"
#include "codegen/kernel/builder.hpp"
#include "codegen/program/program_builder.hpp"
#include "ir/graph.hpp"

namespace kiln::codegen {

bool calls_scalar_function(const Body& body);

/// What a schedule that fills shared memory must leave free. A checked scalar function keeps a
/// pointer there, which is padded to the alignment of a template's own memory.
int shared_bytes_for_checks(const ProgramBuilder& program, const Body& body);

/// Emits the ScalarCall `node` for each lane in `mask`, in a GPU kernel. The other lanes are 0.
Value emit_scalar_call(Builder& builder, const ir::Node& node, std::span<const Value> operands,
                       Value mask);

}  // namespace kiln::codegen
