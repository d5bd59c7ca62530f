// The devices of this process, by name. Each is opened on first use and never destroyed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/device.hpp"

namespace kiln::runtime {

/// Throws, saying why, if there is no such device.
Device& device_named(std::string_view name);

/// The device that works in the caller's `CUcontext`.
Device& device_of_context(void* context);

struct BackendStatus {
  std::string_view prefix;  ///< "cuda" or "hip": its devices are PREFIX:0, PREFIX:1 and so on.
  Discovery discovery;
};

/// What each GPU back end found, or why it found nothing.
std::vector<BackendStatus> gpu_backends();

/// "cuda:0" if there is one, else "hip:0", else "cpu". Loads no more vendors' libraries than it
/// must.
std::string first_device_name();

}  // namespace kiln::runtime
