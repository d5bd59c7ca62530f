#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace kiln::ir {

/// Throws, naming the primitive and its operands' types, unless `node` obeys the rules in
/// graph.hpp. What depends on the named dimensions' values is left to `requirements`.
void verify(const Node& node);

/// Verifies every node, and that each input and named dimension in use is declared.
void verify(const Graph& graph);

/// A condition on the named dimensions without which the program has no meaning.
struct Requirement {
  Index non_negative;
  std::string message;  ///< Such as "reshape: f32[N] does not fill [N // 4, 4]".
};

/// What the graph's nodes need and the index algebra can't prove, without repeats.
std::vector<Requirement> requirements(const Graph& graph);

}  // namespace kiln::ir
