#include "runtime/print_log.hpp"

#include <fmt/args.h>
#include <fmt/printf.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <span>
#include <string>

namespace kiln::runtime {
namespace {

using LogWords = std::span<const std::uint64_t>;

/// Takes a text off the front of `words`.
std::string take_logged_text(LogWords& words) {
  const auto* first = reinterpret_cast<const char*>(words.data());
  std::string text(first, strnlen(first, words.size_bytes()));
  words = words.subspan(std::min(words.size(), text.size() / sizeof words[0] + 1));
  return text;
}

std::string format_logged_message(LogWords words) {
  using Kind = PrintLog::Kind;
  words = words.subspan(1);
  const std::string format = take_logged_text(words);
  fmt::dynamic_format_arg_store<fmt::printf_context> arguments;
  while (words.size() >= 2) {
    const auto kind = static_cast<Kind>(words[0]);
    const std::uint64_t bits = words[1];
    words = words.subspan(kind == Kind::text ? 1 : 2);
    if (kind == Kind::text) {
      arguments.push_back(take_logged_text(words));
    } else if (kind == Kind::i32) {
      arguments.push_back(static_cast<std::int32_t>(bits));
    } else if (kind == Kind::u32) {
      arguments.push_back(static_cast<std::uint32_t>(bits));
    } else if (kind == Kind::i64) {
      arguments.push_back(static_cast<std::int64_t>(bits));
    } else if (kind == Kind::f64) {
      arguments.push_back(std::bit_cast<double>(bits));
    } else if (kind == Kind::pointer) {
      arguments.push_back(std::bit_cast<const void*>(bits));
    } else {
      arguments.push_back(bits);
    }
  }
  try {
    return fmt::vsprintf(fmt::string_view(format),
                         fmt::basic_format_args<fmt::printf_context>(arguments));
  } catch (const fmt::format_error& error) {
    return fmt::format("[KILN_PRINTF: {}] {}", error.what(), format);
  }
}

}  // namespace

void print_log(const PrintLog& log) {
  LogWords words = std::span(log.words).first(std::min<std::size_t>(log.used, PrintLog::kWords));
  std::string text;
  while (!words.empty() && words[0] > 2 && words[0] <= words.size()) {
    text += format_logged_message(words.subspan(1, words[0] - 1));
    words = words.subspan(words[0]);
  }
  if (log.dropped != 0) {
    text += fmt::format("[KILN_PRINTF: there was no room for {} more messages]\n", log.dropped);
  }
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace kiln::runtime
