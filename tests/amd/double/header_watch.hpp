// A packet processor may take a packet at the instant that its header becomes valid. To see what
// the slot holds at that instant, every time, the writing thread is single-stepped until then.
// This needs the trap flag of x86-64; elsewhere nothing is seen.
#pragma once

#include <optional>

#include "tests/amd/double/packets.hpp"

namespace hsa_double {

void watch_header(const Slot& slot);

/// Ends this thread's watch, if any. Returns `slot` as it was when its header became valid.
std::optional<Slot> first_valid_contents(const Slot& slot);

}  // namespace hsa_double
