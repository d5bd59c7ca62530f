// Runs the source of a code object, which Kiln leaves in KILN_DUMP_DIR, on Kiln's emulator.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/emu/module.hpp"
#include "tests/amd/double/packets.hpp"

namespace hsa_double {

std::shared_ptr<const kiln::runtime::emu::Module> emulate(std::string_view processor,
                                                          std::string_view code,
                                                          const std::string& entry);

/// The kernel may reach only the allocations that its arguments point into.
void run_emulated(const Work& dispatch);

}  // namespace hsa_double
