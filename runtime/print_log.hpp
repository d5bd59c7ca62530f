#pragma once

#include "base/fault.hpp"

namespace kiln::runtime {

/// Writes what kernels have printed to standard output. Nothing in `log` is trusted.
void print_log(const PrintLog& log);

}  // namespace kiln::runtime
