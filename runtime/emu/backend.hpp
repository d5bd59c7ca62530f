#pragma once

#include <memory>
#include <string_view>

#include "runtime/device.hpp"

namespace kiln::runtime {

/// The device "emu:TARGET". Throws if `target` is not a GPU's.
std::unique_ptr<Device> open_emulator(std::string_view target);

}  // namespace kiln::runtime
