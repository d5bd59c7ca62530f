#pragma once

#include <string>

namespace kiln::cache {

/// Has the process leave the server at `address` alone for half a minute, so that one that is down
/// or slow costs one timeout and not one for each kernel.
void note_outage(const std::string& address, const std::string& reason);

/// The reason, while that lasts. Otherwise empty.
std::string outage_of(const std::string& address);

}  // namespace kiln::cache
