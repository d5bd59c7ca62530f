// For callers that hold a graph, such as the command and the tests.
#pragma once

#include "codegen/lower.hpp"
#include "ir/graph.hpp"
#include "jit/program.hpp"
#include "kiln/jit.hpp"

namespace kiln::detail {

/// A function that takes its arguments as one from program text does.
Function function_of(Program program, const JitOptions& options = {});

/// Lowers with no device, for dense, aligned tensors, and numbers as the rank-0 parameters. If
/// `dimensions` lacks one of the graph's, the result is the variant that serves every size.
codegen::Program lower_dense(const ir::Graph& graph, const Dimensions& dimensions,
                             const Target& target, const codegen::LowerOptions& options = {});

}  // namespace kiln::detail
