// Finds the guarded variants that cover all sizes in some ranges, without visiting every size.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/plan.hpp"
#include "kiln/precompile.hpp"

namespace kiln::detail {

/// Makes what serves `sizes`, and returns its guards, whose symbols are those sizes by position.
using MakeVariant = std::function<std::vector<plan::Guard>(std::span<const std::int64_t> sizes)>;

/// Calls `make` for sizes that nothing so far serves, and returns true once none is left. Gives up,
/// the same way on every machine, where that takes too long; what is then left lies along the edges
/// of the variants that it has found.
bool cover(std::span<const SizeRange> ranges, const MakeVariant& make);

bool guards_hold(std::span<const plan::Guard> guards, std::span<const std::int64_t> symbols);

}  // namespace kiln::detail
