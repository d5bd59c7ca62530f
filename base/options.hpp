// What Kiln's own code needs beside the public options.
#pragma once

#include <optional>
#include <string_view>

#include "kiln/options.hpp"

namespace kiln {

/// Throws if a variable of the options is malformed, where `options` would warn and pass it over.
void check_option_variables();

namespace logging {

/// Throws if `name` is not a level's.
LogLevel parse_level(std::string_view name);

/// With no level, the one that the environment gives.
void set_level(std::optional<LogLevel> level);

}  // namespace logging
}  // namespace kiln
