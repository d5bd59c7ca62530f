#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "runtime/device.hpp"
#include "runtime/free_list.hpp"
#include "runtime/ledger.hpp"

namespace kiln::runtime {

/// The CPU device's allocator. It keeps large blocks for reuse: malloc gives them back to the
/// system, and faulting their pages in again takes longer than most kernels do.
class CpuMemory {
 public:
  CpuMemory(Ledger& ledger, std::size_t total_bytes);

  /// The buffer must not outlive this object.
  std::shared_ptr<Buffer> allocate(MemoryKind kind, std::size_t bytes);

  /// Frees what is kept beyond `max_bytes`.
  void trim(std::size_t max_bytes);

 private:
  class CpuBuffer;

  struct Free {
    void operator()(void* address) const { std::free(address); }
  };

  struct Block {
    Ledger::Charge charge;
    std::unique_ptr<void, Free> memory;
    std::size_t bytes = 0;
  };

  Block fresh_block(MemoryKind kind, std::size_t bytes);
  void release(Block block);

  Ledger& ledger_;
  std::size_t total_bytes_;
  ForkProofMutex mutex_;
  FreeList<Block> free_;
};

}  // namespace kiln::runtime
