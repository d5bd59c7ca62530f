#include "runtime/cpu/memory.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.hpp"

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

class CpuMemory::CpuBuffer final : public Buffer {
 public:
  CpuBuffer(CpuMemory& owner, Block block) : owner_(owner), block_(std::move(block)) {}
  ~CpuBuffer() override { owner_.release(std::move(block_)); }

  void* address() const override { return block_.memory.get(); }

 private:
  CpuMemory& owner_;
  Block block_;
};

CpuMemory::CpuMemory(std::size_t total_bytes) : total_bytes_(total_bytes) {}

std::shared_ptr<Buffer> CpuMemory::allocate(std::size_t bytes) {
  std::optional<Block> block;
  if (bytes >= kSmallestKeptBytes) {
    const std::scoped_lock lock(mutex_);
    block = free_.take(bytes, [](const Block&) { return true; });
  }
  return std::make_shared<CpuBuffer>(*this, block ? *std::move(block) : fresh_block(bytes));
}

CpuMemory::Block CpuMemory::fresh_block(std::size_t bytes) {
  void* address = try_allocate(bytes);
  if (address == nullptr) {
    trim(0);
    address = try_allocate(bytes);
  }
  if (address == nullptr) {
    fail(ErrorKind::out_of_memory, "cpu is out of memory: {} bytes were asked for, and it has {}",
         bytes, total_bytes_);
  }
  return {std::unique_ptr<void, Free>(address), bytes};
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
