#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace kiln::command {

/// The number that all of `text` spells in decimal, in any locale, if a Number can hold it.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    return std::nullopt;
  }
  return number;
}

}  // namespace kiln::command
