// AMD GPUs, driven directly through the HSA runtime.
#pragma once

#include <memory>

#include "runtime/device.hpp"

namespace kiln::runtime {

Discovery discover_hip();

/// `index` is below `discover_hip().count`.
std::unique_ptr<Device> open_hip(int index);

}  // namespace kiln::runtime
