#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.hpp"
#include "ir/text/operation.hpp"

namespace kiln::ops {

/// The table of every operation, for one program that is built from now on.
ir::text::Library text_library();

/// Parses `.kiln` text with the table of every operation, and builds the graph of `function`, or of
/// the last `def` if that is empty. `file` is only for errors, which read
/// "file:line:column: what is wrong" and show the line. A named dimension that is in `sizes`
/// becomes that number.
ir::Graph parse_program(std::string_view text, std::string_view file,
                        std::string_view function = {},
                        const std::map<std::string, std::int64_t>& sizes = {});

/// The `def`s whose parameters each have a type or a default, by name. With none, an empty name,
/// for which `parse_program` says what is wrong.
std::vector<std::string> runnable_functions(std::string_view text, std::string_view file);

}  // namespace kiln::ops
