// The host's end of a FaultRecord. A wild kernel may have written anything there, so nothing that
// is read from it is trusted.
#include <fmt/args.h>
#include <fmt/printf.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <mutex>

#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "runtime/device.hpp"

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

std::string_view text_in(const FaultPlace::Text& text) {
  return {text.data(), strnlen(text.data(), text.size())};
}

std::string spell_coordinates(const std::array<std::uint32_t, 3>& at) {
  return at[1] == 0 && at[2] == 0 ? std::to_string(at[0])
                                  : fmt::format("({}, {}, {})", at[0], at[1], at[2]);
}

std::string where_it_faulted(const FaultRecord& fault) {
  const FaultPlace& place = fault.place;
  if (text_in(place.kernel).empty()) {
    return {};
  }
  return fmt::format("{}kernel {}, block {}, thread {}: ",
                     fault.line == 0 ? "" : fmt::format("{}:{}: ", text_in(place.file), fault.line),
                     text_in(place.kernel), spell_coordinates(place.block),
                     spell_coordinates(place.thread));
}

std::string spell_true_result(double result) {
  constexpr double kExactBelow = 0x1p53;
  return std::abs(result) < kExactBelow ? fmt::format("{:.0f}", result)
                                        : fmt::format("about {:.6g}", result);
}

std::string what_faulted(const FaultRecord& fault) {
  const std::string_view operation = text_in(fault.place.operation);
  switch (fault.code) {
    case FaultCode::gather_index:
    case FaultCode::scatter_index:
      return fmt::format("{}: index {} is out of range for an axis of size {}",
                         fault.code == FaultCode::gather_index ? "gather" : "scatter_add",
                         fault.value, fault.limit);
    case FaultCode::update_start:
      return fmt::format("update_slice: start {} is out of range; it must be from 0 to {}",
                         fault.value, fault.limit);
    case FaultCode::bounds:
      return fmt::format("{}: index {} is out of range for an extent of {}", operation, fault.value,
                         fault.limit);
    case FaultCode::overflow:
      return fmt::format("{} overflows: {} wraps to {}", operation,
                         spell_true_result(std::bit_cast<double>(fault.value)), fault.limit);
    case FaultCode::assertion:
      return fmt::format("assertion failed: {}", operation);
    case FaultCode::division_by_zero:
      return fmt::format("{}: {} is divided by zero", operation, fault.value);
    default:
      return fmt::format("a kernel reported the unknown fault {}", static_cast<int>(fault.code));
  }
}

// Several threads may wait for one stream, and only one is to print its log and throw its fault.
bool take_news(FaultRecord& record, FaultRecord& news) {
  static const Immortal<ForkProofMutex> mutex;
  const std::scoped_lock lock(*mutex);
  if (!record.has_news()) {
    return false;
  }
  news = record;
  if (news.log.used != 0) {
    record.log = {};
  }
  if (news.code != FaultCode::none) {
    record.line = 0;
    record.place = {};
    record.code = FaultCode::none;
  }
  return true;
}

}  // namespace

void raise_fault(FaultRecord& record) {
  FaultRecord news;  // Not cleared: it is large, and is seldom needed.
  if (!take_news(record, news)) {
    return;
  }
  if (news.log.used != 0) {
    print_log(news.log);
  }
  if (news.code != FaultCode::none) {
    fail(ErrorKind::fault, "{}{}", where_it_faulted(news), what_faulted(news));
  }
}

}  // namespace kiln::runtime
