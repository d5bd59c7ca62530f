#pragma once

#include <memory>

#include "runtime/device.hpp"

namespace kiln::runtime {

Discovery discover_cuda();
std::unique_ptr<Device> open_cuda(int ordinal);

}  // namespace kiln::runtime
