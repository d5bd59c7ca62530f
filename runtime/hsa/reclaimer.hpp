// Launches hold no reference to the buffers and kernels that they use. Instead, whatever is
// released is kept until every queue has finished the work that it held at that moment.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/device.hpp"
#include "runtime/free_list.hpp"
#include "runtime/hsa/gpu.hpp"
#include "runtime/hsa/kernel.hpp"
#include "runtime/hsa/queue.hpp"
#include "runtime/ledger.hpp"

namespace kiln::runtime::hsa {

/// Hands out one device's buffers and kernels, and takes them back. Freed memory is kept for
/// reuse, because getting it from the driver costs far more than a launch.
class Reclaimer {
 public:
  Reclaimer(Gpu& gpu, Ledger& ledger) : gpu_(gpu), ledger_(ledger) {}

  /// `queue` must be drained before its last owner lets it go.
  void add_queue(const std::shared_ptr<Queue>& queue) { queues_.add(queue); }

  /// Memory that `user` may touch at once; if it is null, that any queue may.
  std::shared_ptr<Buffer> allocate(std::size_t bytes, const Queue* user,
                                   MemoryKind kind = MemoryKind::device);

  /// A buffer for memory that is not this process's own, which goes when `mapping` does.
  std::shared_ptr<Buffer> adopt_mapping(std::shared_ptr<void> mapping);

  std::shared_ptr<Kernel> adopt(std::unique_ptr<LoadedKernel> kernel);

  /// Unloads the released kernels that are no longer running, and frees surplus memory.
  void collect();

  /// Waits for every queue, and frees all that was released.
  void free_all();

 private:
  class PooledBuffer;
  class MappedBuffer;

  struct Block {
    Ledger::Charge charge;
    Memory memory;
  };

  struct Fence {
    std::weak_ptr<Queue> queue;
    Checkpoint checkpoint;
  };

  /// Something that work in flight may still be using.
  struct Released {
    std::shared_ptr<void> resource;
    std::size_t bytes = 0;
    std::vector<Fence> fences;

    /// Whether that work is done, or is in `user`'s own queue.
    bool is_free_for(const Queue* user) const;
  };

  std::vector<Fence> fences() const;
  std::shared_ptr<Block> take_block(MemoryKind kind, std::size_t bytes, const Queue* user);
  /// Frees `resource` once the work that the queues now hold is done.
  void retire(std::shared_ptr<void> resource);
  void free_unused(std::size_t idle_bytes_kept);

  Gpu& gpu_;
  Ledger& ledger_;
  WeakList<Queue> queues_;
  std::mutex mutex_;
  std::array<FreeList<Released>, 3> reusable_;  ///< Of each kind but MemoryKind::shared.
  std::vector<Released> to_free_;
};

}  // namespace kiln::runtime::hsa
