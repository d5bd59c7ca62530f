#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/library.hpp"

namespace kiln::runtime {

/// Loads one of ROCm's libraries, which has one of the file `names`. A copy that the process has
/// already loaded comes first; then ROCM_PATH, LD_LIBRARY_PATH, /opt/rocm, /opt/rocm* from the
/// newest, deps/rocm beside Kiln's own bin or lib folder, and the system's folders.
Library open_rocm_library(std::string_view what, std::span<const std::string> names);

}  // namespace kiln::runtime
