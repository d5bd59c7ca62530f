#pragma once

#include "ir/graph.hpp"

namespace kiln::codegen {

/// Rewrites the outputs so that fusion and the schedules meet fewer cases. Each new output has the
/// bytes of the old one, though perhaps another shape or dtype; an empty one becomes null.
std::vector<ir::NodePtr> prepare_outputs(const ir::Graph& graph);

}  // namespace kiln::codegen
