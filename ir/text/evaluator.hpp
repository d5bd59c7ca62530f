#pragma once

#include <string_view>

#include "ir/graph.hpp"
#include "ir/text/operation.hpp"
#include "ir/text/source.hpp"

namespace kiln::ir::text {

/// The graph of the `def` called `function`, or of the last if that is empty. Calls are inlined.
Graph evaluate(const Source& source, const Library& library, std::string_view function);

}  // namespace kiln::ir::text
