#include "runtime/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/shape.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace runtime {
namespace {

std::string size_in_words(std::size_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB"};
  constexpr double kStep = 1024;
  if (static_cast<double>(bytes) < kStep) {
    return fmt::format("{} bytes", bytes);
  }
  double amount = static_cast<double>(bytes) / kStep;
  std::size_t unit = 0;
  for (; amount >= kStep && unit + 1 < kUnits.size(); ++unit) {
    amount /= kStep;
  }
  return fmt::format("{:.2f} {}", amount, kUnits[unit]);
}

}  // namespace

std::string_view memory_kind_name(MemoryKind kind) {
  constexpr std::array kNames = {"device", "pinned", "unified", "shared"};
  return kNames.at(static_cast<std::size_t>(kind));
}

bool Ledger::could_ever_fit(MemoryKind kind, std::size_t bytes) const {
  // Far more than any machine has, and small enough that a sum can't overflow.
  constexpr std::size_t kMostBytes = std::size_t{1} << 60;
  const bool may_spill_to_host = kind == MemoryKind::pinned || kind == MemoryKind::unified;
  return bytes <= (may_spill_to_host ? kMostBytes : device_.memory_bytes()) &&
         (kind == MemoryKind::pinned || bytes <= limit_);
}

std::optional<Ledger::Charge> Ledger::try_charge(MemoryKind kind, std::size_t bytes) {
  if (kind == MemoryKind::pinned) {
    return Charge(this, {0});
  }
  for (std::size_t held = held_; held + bytes <= limit_;) {
    if (held_.compare_exchange_weak(held, held + bytes)) {
      return Charge(this, {bytes});
    }
  }
  return std::nullopt;
}

void Ledger::fail_out_of_memory(MemoryKind kind, std::size_t bytes) const {
  const MemoryUsage now = usage();
  if (kind == MemoryKind::pinned) {
    fail(ErrorKind::out_of_memory,
         "the host has no room for {} of pinned memory for {}; pinned tensors use {}",
         size_in_words(bytes), device_.name(), size_in_words(now.pinned));
  }
  fail(ErrorKind::out_of_memory,
       "{} is out of memory: there is no room for {}; Kiln uses {} (peak {}){}, and {} of {} are "
       "free",
       device_.name(), size_in_words(bytes), size_in_words(now.used), size_in_words(now.peak),
       now.limit ? " under a limit of " + size_in_words(*now.limit) : "", size_in_words(now.free),
       size_in_words(now.total));
}

void Ledger::reset_peak() {
  const std::scoped_lock lock(mutex_);
  peak_ = used_;
}

MemoryUsage Ledger::usage() const {
  MemoryUsage usage = {.free = device_.free_bytes(), .total = device_.memory_bytes()};
  if (const std::size_t limit = limit_; limit != kNoLimit) {
    usage.limit = limit;
  }
  const std::scoped_lock lock(mutex_);
  usage.used = used_;
  usage.peak = peak_;
  usage.cached = held_ - used_;
  usage.pinned = pinned_;
  return usage;
}

std::vector<Allocation> Ledger::allocations() const {
  std::vector<Allocation> listed;
  const std::scoped_lock lock(mutex_);
  for (const ListedBuffer* buffer = newest_; buffer != nullptr; buffer = buffer->older_) {
    std::string purpose = "temporaries";
    if (const int rank = buffer->rank_; rank != ListedBuffer::kUnlabelled) {
      purpose = type_text(buffer->dtype_, std::span(buffer->shape_).first(rank));
    }
    listed.push_back({buffer->address_, buffer->bytes_, buffer->kind_, std::move(purpose)});
  }
  std::ranges::reverse(listed);
  return listed;
}

void Ledger::add(ListedBuffer& buffer) {
  const std::scoped_lock lock(mutex_);
  buffer.older_ = std::exchange(newest_, &buffer);
  if (buffer.older_ != nullptr) {
    buffer.older_->newer_ = &buffer;
  }
  (buffer.kind_ == MemoryKind::pinned ? pinned_ : used_) += buffer.bytes_;
  peak_ = std::max(peak_, used_);
}

void Ledger::remove(ListedBuffer& buffer) {
  const std::scoped_lock lock(mutex_);
  (buffer.newer_ != nullptr ? buffer.newer_->older_ : newest_) = buffer.older_;
  if (buffer.older_ != nullptr) {
    buffer.older_->newer_ = buffer.newer_;
  }
  (buffer.kind_ == MemoryKind::pinned ? pinned_ : used_) -= buffer.bytes_;
}

ListedBuffer::ListedBuffer(Ledger& ledger, MemoryKind kind, void* address, std::size_t bytes)
    : ledger_(&ledger), kind_(kind), address_(address), bytes_(bytes) {
  ledger.add(*this);
}

void ListedBuffer::label(DType dtype, std::span<const std::int64_t> shape) {
  dtype_ = dtype;
  std::ranges::copy(shape, shape_.begin());
  rank_.store(static_cast<int>(shape.size()), std::memory_order_release);
}

void ListedBuffer::unlist() {
  if (Ledger* ledger = std::exchange(ledger_, nullptr)) {
    ledger->remove(*this);
  }
}

}  // namespace runtime

MemoryUsage memory_usage(const Device& device) {
  return runtime::Access::of(device).ledger().usage();
}

void set_memory_limit(const Device& device, std::optional<std::size_t> bytes) {
  runtime::Ledger& ledger = runtime::Access::of(device).ledger();
  ledger.set_limit(bytes);
  if (ledger.is_over_limit()) {
    release_cached_memory(device);
  }
}

void reset_peak_memory(const Device& device) {
  runtime::Access::of(device).ledger().reset_peak();
}

void release_cached_memory(const Device& device) {
  runtime::Access::of(device).release_cached();
}

std::vector<Allocation> live_allocations(const Device& device) {
  return runtime::Access::of(device).ledger().allocations();
}

}  // namespace kiln
