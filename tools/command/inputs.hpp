#pragma once

#include <vector>

#include "ir/graph.hpp"
#include "kiln/jit.hpp"
#include "tools/command/options.hpp"

namespace kiln::command {

Device chosen_device(const Options& options);

/// One argument for each of the program's parameters: from NAME=VALUE, else from --inputs, else
/// drawn if `options.random` is set.
std::vector<Argument> gather_arguments(const ir::Graph& graph, const Options& options,
                                       const Device& device);

}  // namespace kiln::command
