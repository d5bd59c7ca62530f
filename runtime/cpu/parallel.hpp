#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/llvm_part.hpp"

namespace kiln::runtime {

/// The threads that a launch is spread over: `OMP_NUM_THREADS`, else one for each core.
int cpu_threads();

/// Runs each of `blocks` once, giving threads runs of neighbours, and waits for them all.
void run_blocks(CpuEntry entry, const std::byte* arguments, std::int32_t blocks);

}  // namespace kiln::runtime
