#pragma once

#include "ir/graph.hpp"

namespace kiln::ir {

/// Folds constants, merges common subexpressions, and drops dead code and views or casts that do
/// nothing, in time linear in the graph. No result changes by a bit. The inputs stay as they are.
Graph simplify(const Graph& graph);

/// Whether two graphs have the same structure, attributes and names.
bool same_graph(const Graph& a, const Graph& b);

}  // namespace kiln::ir
