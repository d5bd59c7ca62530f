// What a kernel needs of a GPU, as its binary says. It takes no device and no vendor library.
#pragma once

#include <memory>
#include <string>

#include "runtime/device.hpp"

namespace kiln::runtime {

/// Only the name is known unless `binary` is a cubin or an AMD code object that has `entry`.
KernelResources resources_of(const Binary& binary, const std::string& entry);

/// Gives a kernel that was just loaded from `binary` its `resources`.
std::shared_ptr<Kernel> with_resources(std::shared_ptr<Kernel> kernel, const Binary& binary,
                                       const std::string& entry);

}  // namespace kiln::runtime
