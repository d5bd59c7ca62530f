#pragma once

#include "kiln/device.hpp"

namespace kiln::fuzz {

/// An sm_90a that loads any binary and runs nothing. Its memory is only addresses.
Device inert_device();

}  // namespace kiln::fuzz
