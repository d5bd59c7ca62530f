#pragma once

#include <string>

#include "ir/graph.hpp"

namespace kiln::ir {

/// `.kiln` text, one primitive a line, that parses back to the same graph.
std::string print_program(const Graph& graph);

}  // namespace kiln::ir
