#pragma once

#include <fmt/core.h>

#include <source_location>
#include <string_view>

#include "kiln/error.hpp"

namespace kiln {

[[noreturn]] void throw_formatted(ErrorKind kind, fmt::string_view format, fmt::format_args args);

/// Reports a mistake of the user's, or a failure of the machine.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw_formatted(kind, format, fmt::make_format_args(args...));
}

/// Reports a bug in Kiln.
[[noreturn]] void internal_error(std::string_view what,
                                 std::source_location where = std::source_location::current());

/// States an invariant of Kiln's own. It is checked in every build.
inline void ensure(bool holds, std::string_view what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) {
    internal_error(what, where);
  }
}

}  // namespace kiln
