#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "kiln/jit.hpp"
#include "tools/command/options.hpp"

namespace kiln::command {

/// The number in `text`, if it is one. The call converts it to the parameter's dtype, and refuses
/// it if it does not fit.
std::optional<Argument> parse_argument(std::string_view text, DType dtype);

Device chosen_device(const Options& options);

/// One argument for each of the program's parameters: from NAME=VALUE, else from --inputs, else
/// drawn if `options.random` is set.
std::vector<Argument> gather_arguments(const ir::Graph& graph, const Options& options,
                                       const Device& device);

}  // namespace kiln::command
