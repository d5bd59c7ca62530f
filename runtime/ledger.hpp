// The books of one device's memory, which every back end's allocator keeps.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <vector>

#include "base/fork.hpp"
#include "base/limits.hpp"
#include "kiln/memory.hpp"
#include "runtime/device.hpp"

namespace kiln::runtime {

std::string_view memory_kind_name(MemoryKind kind);

/// At least one granule. A size too large to round is left for the ledger to refuse.
constexpr std::size_t whole_granules(std::size_t bytes, std::size_t granule) {
  return bytes > SIZE_MAX - granule
             ? bytes
             : (bytes + (bytes == 0 ? granule : granule - 1)) / granule * granule;
}

class ListedBuffer;

class Ledger {
  struct Refund {
    std::size_t bytes;
    void operator()(Ledger* ledger) const { ledger->held_ -= bytes; }
  };

 public:
  /// Counts a block against the limit, from when the system gives it until it is given back.
  using Charge = std::unique_ptr<Ledger, Refund>;

  explicit Ledger(const Device& device) : device_(device) {}

  /// Gets a new block. `obtain(charge)` asks the system, and returns an optional that is empty if
  /// there is no room. Then, or at the limit, `make_room()` gives back what is cached, for a second
  /// try. If that fails too, the error has the figures.
  template <class Obtain, class MakeRoom>
  auto acquire(MemoryKind kind, std::size_t bytes, const Obtain& obtain,
               const MakeRoom& make_room) {
    for (int attempt = 0; attempt < 2 && could_ever_fit(kind, bytes); ++attempt) {
      if (attempt > 0) {
        make_room();
      }
      if (std::optional<Charge> charge = try_charge(kind, bytes)) {
        if (auto block = obtain(*std::move(charge))) {
          return *std::move(block);
        }
      }
    }
    fail_out_of_memory(kind, bytes);
  }

  /// Used and cached.
  std::size_t held_bytes() const { return held_; }

  /// Whether more is held than a limit that was lowered allows. No cached block may be reused then.
  bool is_over_limit() const { return held_ > limit_; }

  void set_limit(std::optional<std::size_t> bytes) { limit_ = bytes.value_or(kNoLimit); }
  void reset_peak();
  MemoryUsage usage() const;
  std::vector<Allocation> allocations() const;

 private:
  friend class ListedBuffer;

  static constexpr std::size_t kNoLimit = SIZE_MAX;

  bool could_ever_fit(MemoryKind kind, std::size_t bytes) const;
  std::optional<Charge> try_charge(MemoryKind kind, std::size_t bytes);
  [[noreturn]] void fail_out_of_memory(MemoryKind kind, std::size_t bytes) const;
  void add(ListedBuffer& buffer);
  void remove(ListedBuffer& buffer);

  const Device& device_;
  std::atomic<std::size_t> held_ = 0;
  std::atomic<std::size_t> limit_ = kNoLimit;

  mutable ForkProofMutex mutex_;  ///< Guards what follows, and is held across no other call.
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
  std::size_t pinned_ = 0;
  ListedBuffer* newest_ = nullptr;
};

/// A buffer that counts as used, and is in the list of live allocations.
class ListedBuffer : public Buffer {
 public:
  ListedBuffer(Ledger& ledger, MemoryKind kind, void* address, std::size_t bytes);
  ListedBuffer(const ListedBuffer&) = delete;
  ListedBuffer& operator=(const ListedBuffer&) = delete;
  ~ListedBuffer() override { unlist(); }

  void* address() const final { return address_; }
  MemoryKind kind() const { return kind_; }
  std::size_t bytes() const { return bytes_; }
  void label(DType dtype, std::span<const std::int64_t> shape) final;

 protected:
  /// A subclass calls it before it gives the memory up, so that none is ever counted twice.
  void unlist();

 private:
  friend class Ledger;

  static constexpr int kUnlabelled = -1;

  Ledger* ledger_;
  MemoryKind kind_;
  void* address_;
  std::size_t bytes_;
  ListedBuffer* older_ = nullptr;
  ListedBuffer* newer_ = nullptr;

  DType dtype_ = f32;
  std::array<std::int64_t, kMaxRank> shape_;
  std::atomic<int> rank_ = kUnlabelled;  ///< Set after the two above, which it publishes.
};

}  // namespace kiln::runtime
