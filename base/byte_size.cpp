#include "base/byte_size.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.hpp"

namespace kiln {
namespace {

constexpr std::string_view kSizeUnits = "KMGT";

}  // namespace

std::uint64_t parse_byte_size(std::string_view text) {
  double bytes = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), bytes, std::chars_format::fixed);
  std::string unit(end + (end != text.end() && *end == ' ' ? 1 : 0), text.end());
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::toupper(c); });
  if (const std::size_t power = kSizeUnits.find(unit.c_str()[0]); power != kSizeUnits.npos) {
    bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
    unit.erase(0, unit.substr(1).starts_with('I') ? 2 : 1);
  }
  if (error != std::errc() || !(unit.empty() || unit == "B") || !(bytes >= 0 && bytes < 0x1p62)) {
    fail(ErrorKind::argument, "'{}' is not a size such as 1000000, 512M or 4G", text);
  }
  return static_cast<std::uint64_t>(bytes);
}

std::string format_byte_size(std::uint64_t bytes) {
  if (bytes < 1024) {
    return fmt::format("{} bytes", bytes);
  }
  double count = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; count >= 1024 && unit + 1 < kSizeUnits.size(); ++unit) {
    count /= 1024;
  }
  return fmt::format("{:.1f} {}iB", count, kSizeUnits[unit]);
}

}  // namespace kiln
