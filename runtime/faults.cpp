// The host's end of a FaultRecord. A wild kernel may have written anything there, so nothing that
// is read from it is trusted.
#include <fmt/core.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <mutex>
#include <thread>

#include "base/error.hpp"
#include "base/fault_pending.hpp"
#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "runtime/device.hpp"
#include "runtime/print_log.hpp"

namespace kiln::runtime {
namespace {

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

/// A kernel that another thread has launched since the wait may be half-way through its report.
FaultCode settled_code(FaultRecord& record) {
  const std::atomic_ref code(record.code);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (true) {
    const FaultCode seen = code.load(std::memory_order_acquire);
    if ((static_cast<std::uint32_t>(seen) & kFaultPending) == 0 ||
        std::chrono::steady_clock::now() > deadline) {
      return seen;
    }
    std::this_thread::yield();
  }
}

// Several threads may wait for one stream, and only one is to print its log and throw its fault.
bool take_news(FaultRecord& record, FaultRecord& news) {
  static const Immortal<ForkProofMutex> mutex;
  const std::scoped_lock lock(*mutex);
  if (!record.has_news()) {
    return false;
  }
  const FaultCode code = settled_code(record);
  news = record;
  news.code = code;
  if (news.log.used != 0) {
    record.log = {};
  }
  if (news.code != FaultCode::none) {
    record.line = 0;
    record.place = {};
    std::atomic_ref(record.code).store(FaultCode::none, std::memory_order_release);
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
