// Calls of a user's scalar device function from a generated kernel.
#pragma once

#include <span>

#include "codegen/kernel/builder.hpp"
#include "ir/graph.hpp"

namespace kiln::codegen {

/// Emits the ScalarCall `node` for each lane in `mask`, in a GPU kernel. The other lanes are 0.
Value emit_scalar_call(Builder& builder, const ir::Node& node, std::span<const Value> operands,
                       Value mask);

}  // namespace kiln::codegen
