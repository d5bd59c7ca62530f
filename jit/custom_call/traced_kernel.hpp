#pragma once

#include <memory>

#include "ir/custom.hpp"
#include "kiln/kernel.hpp"

namespace kiln::detail {

/// `kernel` as the graph IR holds it.
std::shared_ptr<const ir::CustomKernel> traced_kernel(const Kernel& kernel);

}  // namespace kiln::detail
