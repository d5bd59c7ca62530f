// Ranges for NVIDIA's tools, in the domain "Kiln". They are left out of a build without NVTX's
// header.
#pragma once

#include <string>

namespace kiln::profiling {

/// Whether the process was started by a tool that listens for them.
bool nvtx_is_wanted();

/// Each does nothing unless that is so.
void push_nvtx_range(const std::string& name);
void pop_nvtx_range();

}  // namespace kiln::profiling
