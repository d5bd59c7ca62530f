// Kiln's own log. It goes to standard error and never touches the host program's spdlog registry.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace kiln::logging {

/// `KILN_LOG` names the lowest level that is shown, or is "off". The default is "warning".
enum class Level : std::uint8_t { debug, info, warning, error, off };

bool enabled(Level level);

void write(Level level, fmt::string_view format, fmt::format_args args);

/// Whether this is the first time that the process has met `topic`.
bool first_mention(std::string_view topic);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, format, fmt::make_format_args(args...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, format, fmt::make_format_args(args...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, format, fmt::make_format_args(args...));
}

/// Warns, unless the process has already been warned about `topic`.
template <class... Args>
void warn_once(std::string_view topic, fmt::format_string<Args...> format, Args&&... args) {
  if (first_mention(topic)) {
    write(Level::warning, format, fmt::make_format_args(args...));
  }
}

}  // namespace kiln::logging
