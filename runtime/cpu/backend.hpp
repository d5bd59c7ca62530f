#pragma once

#include <memory>

#include "runtime/device.hpp"

namespace kiln::runtime {

std::unique_ptr<Device> open_cpu();

}  // namespace kiln::runtime
