#pragma once

#include <string>

#include "base/target.hpp"
#include "codegen/kernel/kernel.hpp"

namespace kiln::codegen {

/// CUDA or HIP source that includes no header and defines `extern "C"` kernel `kernel.name`.
std::string print_gpu_source(const Kernel& kernel, const Target& target);

}  // namespace kiln::codegen
