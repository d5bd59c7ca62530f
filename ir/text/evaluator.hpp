#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/graph.hpp"
#include "ir/text/operation.hpp"
#include "ir/text/source.hpp"

namespace kiln::ir::text {

/// The graph of the `def` called `function`, or of the last if that is empty. Calls are inlined.
/// A named dimension that is in `sizes` becomes that number.
Graph evaluate(const Source& source, const Library& library, std::string_view function,
               const std::map<std::string, std::int64_t>& sizes);

using Variables = std::unordered_map<std::string_view, Value>;

/// What the last `def` returns when it runs among `variables`, which gain its parameters and its
/// assignments, and borrow their names from the text. Only errors of syntax carry a place.
Value evaluate_step(const Source& source, const Library& library, Variables& variables);

}  // namespace kiln::ir::text
