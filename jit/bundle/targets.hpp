// Targets by the names that a bundle gives them, which mean the same on every machine.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/target.hpp"
#include "jit/bundle/contents.hpp"

namespace kiln::bundle {

/// As parse_target, and also "emu:TARGET".
Target parse_bundle_target(std::string_view name);

/// "sm_90a", "emu:sm_80", or "cpu:x86-64-v3" even for this host.
std::string stored_name(const Target& target);

/// Those whose code runs on `device`, from the fittest.
std::vector<const TargetPart*> usable_on(const Target& device, std::span<const TargetPart> parts);

}  // namespace kiln::bundle
