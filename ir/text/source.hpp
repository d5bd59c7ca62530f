#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace kiln::ir::text {

/// A byte offset in the text.
using Position = std::uint32_t;

struct Character {
  char32_t code = 0;
  std::size_t bytes = 0;  ///< 0 if the text does not start with UTF-8 beyond ASCII.
};

/// The first character of `text`, which is not empty.
Character decode(std::string_view text);

/// Program text and the name of its file, both borrowed.
class Source {
 public:
  /// Drops a byte-order mark. Throws if the text is too long or is not text at all.
  Source(std::string_view text, std::string_view file);

  std::string_view text() const { return text_; }

  /// "file:line:column". Columns count characters, from 1.
  std::string locate(Position position) const;

  /// "file:line:column: problem", then the line, then a caret under the place.
  std::string annotate(Position position, std::string_view problem) const;

  template <class... Args>
  [[noreturn]] void fail_at(Position position, fmt::format_string<Args...> format,
                            Args&&... args) const {
    fail(ErrorKind::syntax, "{}",
         annotate(position, fmt::vformat(format, fmt::make_format_args(args...))));
  }

 private:
  Position start_of_line(Position position) const;

  std::string_view text_;
  std::string_view file_;
};

}  // namespace kiln::ir::text
