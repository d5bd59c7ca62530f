#include "runtime/cpu/memory.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace kiln::runtime {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kSmallestKeptBytes = std::size_t{32} << 10;
constexpr std::size_t kSmallestHugeBytes = std::size_t{4} << 20;
constexpr std::size_t kMostKeptBytes = std::size_t{2} << 30;

void* try_allocate(std::size_t bytes) {
  const bool huge = bytes >= kSmallestHugeBytes;
  void* address = nullptr;
  if (posix_memalign(&address, huge ? kPageBytes : kAlignment, bytes) != 0) {
    return nullptr;
  }
  if (huge) {
    // Only a hint: fewer faults and TLB misses where the system takes it.
    madvise(address, bytes, MADV_HUGEPAGE);
  }
  return address;
}

}  // namespace

class CpuMemory::CpuBuffer final : public ListedBuffer {
 public:
  CpuBuffer(CpuMemory& owner, MemoryKind kind, Block block)
      : ListedBuffer(owner.ledger_, kind, block.memory.get(), block.bytes),
        owner_(owner),
        block_(std::move(block)) {}

  ~CpuBuffer() override {
    unlist();
    if (kind() != MemoryKind::pinned) {
      owner_.release(std::move(block_));
    }
  }

 private:
  CpuMemory& owner_;
  Block block_;
};

CpuMemory::CpuMemory(Ledger& ledger, std::size_t total_bytes)
    : ledger_(ledger), total_bytes_(total_bytes) {}

std::shared_ptr<Buffer> CpuMemory::allocate(MemoryKind kind, std::size_t bytes) {
  std::optional<Block> block;
  // What is kept counts against the limit, and pinned memory does not.
  if (bytes >= kSmallestKeptBytes && kind != MemoryKind::pinned && !ledger_.is_over_limit()) {
    const std::scoped_lock lock(mutex_);
    block = free_.take(bytes, [](const Block&) { return true; });
  }
  return std::make_shared<CpuBuffer>(*this, kind,
                                     block ? *std::move(block) : fresh_block(kind, bytes));
}

CpuMemory::Block CpuMemory::fresh_block(MemoryKind kind, std::size_t bytes) {
  const auto obtain = [&](Ledger::Charge charge) -> std::optional<Block> {
    std::unique_ptr<void, Free> memory(try_allocate(bytes));
    if (!memory) {
      return std::nullopt;
    }
    return Block{std::move(charge), std::move(memory), bytes};
  };
  return ledger_.acquire(kind, bytes, obtain, [&] { trim(0); });
}

void CpuMemory::release(Block block) {
  const std::size_t limit = std::min(total_bytes_ / 8, kMostKeptBytes);
  if (block.bytes < kSmallestKeptBytes || block.bytes > limit) {
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    free_.add(std::move(block));
  }
  trim(limit);
}

void CpuMemory::trim(std::size_t max_bytes) {
  // Declared first, so that the blocks are freed after the lock has been let go.
  std::vector<Block> surplus;
  const std::scoped_lock lock(mutex_);
  surplus = free_.trim(max_bytes);
}

}  // namespace kiln::runtime
