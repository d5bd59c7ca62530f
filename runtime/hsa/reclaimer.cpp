#include "runtime/hsa/reclaimer.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace kiln::runtime::hsa {
namespace {

constexpr std::size_t kPageBytes = 4096;

/// The runtime packs smaller allocations together, and would share their neighbours with them.
constexpr std::size_t kSharedPageBytes = std::size_t{2} << 20;

/// At most this fraction of the device's memory is kept idle for reuse.
constexpr std::size_t kIdleShare = 8;

}  // namespace

class Reclaimer::PooledBuffer final : public ListedBuffer {
 public:
  PooledBuffer(Reclaimer& owner, MemoryKind kind, std::shared_ptr<Block> block)
      : ListedBuffer(owner.ledger_, kind, block->memory.data(), block->memory.size()),
        owner_(owner),
        block_(std::move(block)) {}

  ~PooledBuffer() override {
    unlist();
    // Another process may still see a block that was shared, so it is not reused.
    if (kind() == MemoryKind::shared || owner_.gpu_.is_in_child()) {
      owner_.retire(std::move(block_));
      return;
    }
    const std::scoped_lock lock(owner_.mutex_);
    owner_.reusable_[static_cast<std::size_t>(kind())].add(
        {std::move(block_), bytes(), owner_.fences()});
  }

 private:
  Reclaimer& owner_;
  std::shared_ptr<Block> block_;
};

class Reclaimer::MappedBuffer final : public Buffer {
 public:
  MappedBuffer(Reclaimer& owner, std::shared_ptr<void> mapping)
      : owner_(owner), mapping_(std::move(mapping)) {}
  MappedBuffer(const MappedBuffer&) = delete;
  MappedBuffer& operator=(const MappedBuffer&) = delete;
  ~MappedBuffer() override { owner_.retire(std::move(mapping_)); }

  void* address() const override { return mapping_.get(); }

 private:
  Reclaimer& owner_;
  std::shared_ptr<void> mapping_;
};

bool Reclaimer::Released::is_free_for(const Queue* user) const {
  return std::ranges::all_of(fences, [user](const Fence& fence) {
    const std::shared_ptr<Queue> queue = fence.queue.lock();
    return !queue || queue.get() == user || queue->has_passed(fence.checkpoint);
  });
}

std::vector<Reclaimer::Fence> Reclaimer::fences() const {
  std::vector<Fence> fences;
  for (const auto& queue : queues_.list()) {
    fences.push_back({queue, queue->covering_checkpoint()});
  }
  return fences;
}

std::shared_ptr<Buffer> Reclaimer::allocate(std::size_t bytes, const Queue* user, MemoryKind kind) {
  gpu_.throw_if_failed();
  bytes = whole_granules(bytes, kind == MemoryKind::shared ? kSharedPageBytes : kPageBytes);
  return std::make_shared<PooledBuffer>(*this, kind, take_block(kind, bytes, user));
}

std::shared_ptr<Reclaimer::Block> Reclaimer::take_block(MemoryKind kind, std::size_t bytes,
                                                        const Queue* user) {
  if (kind != MemoryKind::shared && !ledger_.is_over_limit()) {
    const std::scoped_lock lock(mutex_);
    const auto usable = [user](const Released& block) { return block.is_free_for(user); };
    if (const auto block = reusable_[static_cast<std::size_t>(kind)].take(bytes, usable)) {
      return std::static_pointer_cast<Block>(block->resource);
    }
  }
  collect();
  // Unified memory stays on the host, as HIP's does where the GPU can't fault pages in.
  const bool on_host = kind == MemoryKind::pinned || kind == MemoryKind::unified;
  const auto obtain = [&](Ledger::Charge charge) -> std::optional<std::shared_ptr<Block>> {
    try {
      Memory memory(gpu_, on_host ? Memory::Place::host : Memory::Place::device, bytes);
      return std::make_shared<Block>(Block{std::move(charge), std::move(memory)});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::out_of_memory) {
        throw;
      }
      return std::nullopt;
    }
  };
  return ledger_.acquire(kind, bytes, obtain, [&] { free_all(); });
}

std::shared_ptr<Buffer> Reclaimer::adopt_mapping(std::shared_ptr<void> mapping) {
  return std::make_shared<MappedBuffer>(*this, std::move(mapping));
}

std::shared_ptr<Kernel> Reclaimer::adopt(std::unique_ptr<LoadedKernel> kernel) {
  return {kernel.release(),
          [this](LoadedKernel* released) { retire(std::shared_ptr<LoadedKernel>(released)); }};
}

void Reclaimer::retire(std::shared_ptr<void> resource) {
  // In a forked child the lock may be held for ever, and nothing is given back in any case.
  if (!gpu_.is_in_child()) {
    const std::scoped_lock lock(mutex_);
    to_free_.push_back({std::move(resource), 0, fences()});
  }
}

void Reclaimer::free_all() {
  for (const auto& queue : queues_.list()) {
    queue->drain();
  }
  free_unused(0);
}

void Reclaimer::collect() {
  // A stream that has fallen idle would otherwise never reach the checkpoint that others wait for.
  for (const auto& queue : queues_.list()) {
    queue->request(queue->covering_checkpoint());
  }
  free_unused(ledger_.is_over_limit() ? 0 : gpu_.memory_bytes() / kIdleShare);
}

void Reclaimer::free_unused(std::size_t idle_bytes_kept) {
  const std::scoped_lock lock(mutex_);
  for (FreeList<Released>& blocks : reusable_) {
    std::ranges::move(blocks.trim(idle_bytes_kept), std::back_inserter(to_free_));
  }
  std::erase_if(to_free_, [](const Released& item) { return item.is_free_for(nullptr); });
}

}  // namespace kiln::runtime::hsa
