#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace kiln {

/// The number that all of `text` spells, in any locale, if a Number can hold it. It has no plus
/// sign and no spaces. An integer may be given a `base`.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number number = 0;
  const char* first = text.data();
  const char* last = first + text.size();
  const auto [end, error] = std::from_chars(first, last, number, base...);
  if (error != std::errc() || end != last) {
    return std::nullopt;
  }
  return number;
}

}  // namespace kiln
