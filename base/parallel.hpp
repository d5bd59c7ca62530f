#pragma once

#include <functional>
#include <vector>

namespace kiln {

/// Runs each of `tasks` on some core, this thread's included. A failure stops those not yet begun.
void run_in_parallel(const std::vector<std::function<void()>>& tasks);

}  // namespace kiln
