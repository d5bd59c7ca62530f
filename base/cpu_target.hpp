#pragma once

#include <optional>
#include <string_view>

#include "base/target.hpp"

namespace kiln {

/// The CPU target of that name, if it is one.
std::optional<Target> cpu_target(std::string_view name);

}  // namespace kiln
