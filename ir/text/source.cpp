#include "ir/text/source.hpp"

#include <algorithm>
#include <bit>

#include "ir/text/limits.hpp"

namespace kiln::ir::text {
namespace {

// Of a long line, this many bytes are shown on each side of the place.
constexpr std::size_t kContext = 100;

bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

// Control characters would act on the terminal, and stray bytes would stop a reader of UTF-8.
std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto first = static_cast<unsigned char>(text.front());
    const std::size_t bytes = first < 0x80 ? 1 : decode(text).bytes;
    if (bytes == 0) {
      shown += '?';
    } else if (first < ' ' || first == 0x7F) {
      shown += ' ';
    } else {
      shown += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return shown;
}

}  // namespace

Character decode(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes < 2 || bytes > 4 || bytes > text.size()) {
    return {};
  }
  char32_t code = lead & (0xFFU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) {
      return {};
    }
    code = code << 6 | (byte & 0x3F);
  }
  return {code, bytes};
}

Source::Source(std::string_view text, std::string_view file) : text_(text), file_(file) {
  if (std::ssize(text) > kMaxTextBytes) {
    fail(ErrorKind::syntax, "{}:1:1: the text is over the limit of {} MiB", file,
         kMaxTextBytes >> 20);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    fail(ErrorKind::syntax, "{}:1:1: the file is UTF-16 or UTF-32, or not text; save it as UTF-8",
         file);
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text_.starts_with(kByteOrderMark)) {
    text_.remove_prefix(kByteOrderMark.size());
  }
}

Position Source::start_of_line(Position position) const {
  const std::size_t previous = text_.substr(0, position).find_last_of("\r\n");
  return previous == std::string_view::npos ? 0 : static_cast<Position>(previous + 1);
}

std::string Source::locate(Position position) const {
  std::int64_t line = 1;
  for (Position at = 0; at < position; ++at) {
    const bool ends_line =
        text_[at] == '\n' || (text_[at] == '\r' && text_.substr(at, 2) != "\r\n");
    line += ends_line ? 1 : 0;
  }
  const Position start = start_of_line(position);
  const auto column =
      std::ranges::count_if(text_.substr(start, position - start), starts_character);
  return fmt::format("{}:{}:{}", file_, line, column + 1);
}

std::string Source::annotate(Position position, std::string_view problem) const {
  const std::size_t start = start_of_line(position);
  const std::size_t end = std::min(text_.find_first_of("\r\n", position), text_.size());
  std::size_t first = position - std::min(position - start, kContext);
  while (first > start && !starts_character(text_[first])) {
    --first;
  }
  std::size_t last = std::min(position + kContext, end);
  while (last < end && last > position && !starts_character(text_[last])) {
    --last;
  }
  const std::string before =
      (first > start ? "..." : "") + printable(text_.substr(first, position - first));
  const std::string after =
      printable(text_.substr(position, last - position)) + (last < end ? "..." : "");
  const std::string indent(std::ranges::count_if(before, starts_character), ' ');
  return fmt::format("{}: {}\n  {}{}\n  {}^", locate(position), problem, before, after, indent);
}

}  // namespace kiln::ir::text
