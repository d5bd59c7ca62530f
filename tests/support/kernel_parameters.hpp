#pragma once

#include <string_view>
#include <vector>

#include "jit/custom/access.hpp"
#include "jit/custom/kernel_state.hpp"

namespace kiln::test {

/// What `kernel` is found to take when it is compiled for `target`.
inline std::vector<KernelParameter> parameters_of(const Kernel& kernel, std::string_view target) {
  return detail::KernelAccess::state(kernel).image(custom::kernel_target(target))->parameters;
}

}  // namespace kiln::test
