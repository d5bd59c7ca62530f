// The oracle: plain loops over the graph IR. It shares no code with codegen/ and composes no views.
#pragma once

#include <span>
#include <vector>

#include "base/fault.hpp"
#include "ir/graph.hpp"
#include "ir/interpreter/host_array.hpp"

namespace kiln::ir {

struct Interpretation {
  std::vector<HostArray> outputs;
  FaultRecord fault = {};  ///< The first fault met, if any.
};

/// Runs `graph`, binding its named dimensions from the inputs' shapes. Floats are summed in f64.
Interpretation interpret(const Graph& graph, std::span<const HostArray> inputs);

}  // namespace kiln::ir
