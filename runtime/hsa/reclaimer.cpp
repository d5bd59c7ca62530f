#include "runtime/hsa/reclaimer.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace kiln::runtime::hsa {
namespace {

constexpr std::size_t kPageBytes = 4096;

/// At most this fraction of the device's memory is kept idle for reuse.
constexpr std::size_t kIdleShare = 8;

}  // namespace

class Reclaimer::PooledBuffer final : public Buffer {
 public:
  PooledBuffer(Reclaimer& owner, std::shared_ptr<Memory> memory)
      : owner_(owner), memory_(std::move(memory)) {}
  PooledBuffer(const PooledBuffer&) = delete;
  PooledBuffer& operator=(const PooledBuffer&) = delete;
  ~PooledBuffer() override {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.reusable_.add({memory_, memory_->size(), owner_.fences()});
  }

  void* address() const override { return memory_->data(); }

 private:
  Reclaimer& owner_;
  std::shared_ptr<Memory> memory_;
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

std::shared_ptr<Buffer> Reclaimer::allocate(std::size_t bytes, const Queue* user) {
  gpu_.throw_if_failed();
  if (bytes > gpu_.memory_bytes()) {
    fail(ErrorKind::out_of_memory, "{} has no room for {} bytes; it has {} in all", gpu_.name(),
         bytes, gpu_.memory_bytes());
  }
  const std::size_t pages = std::max<std::size_t>((bytes + kPageBytes - 1) / kPageBytes, 1);
  return std::make_shared<PooledBuffer>(*this, take_memory(pages * kPageBytes, user));
}

std::shared_ptr<Memory> Reclaimer::take_memory(std::size_t bytes, const Queue* user) {
  {
    const std::scoped_lock lock(mutex_);
    const auto usable = [user](const Released& block) { return block.is_free_for(user); };
    if (const std::optional<Released> block = reusable_.take(bytes, usable)) {
      return std::static_pointer_cast<Memory>(block->resource);
    }
  }
  collect();
  try {
    return std::make_shared<Memory>(gpu_, Memory::Place::device, bytes);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::out_of_memory) {
      throw;
    }
  }
  for (const auto& queue : queues_.list()) {
    queue->drain();
  }
  free_unused(0);
  return std::make_shared<Memory>(gpu_, Memory::Place::device, bytes);
}

std::shared_ptr<Kernel> Reclaimer::adopt(std::unique_ptr<LoadedKernel> kernel) {
  return {kernel.release(), [this](LoadedKernel* released) {
            const std::scoped_lock lock(mutex_);
            to_free_.push_back({std::shared_ptr<LoadedKernel>(released), 0, fences()});
          }};
}

void Reclaimer::collect() {
  // A stream that has fallen idle would otherwise never reach the checkpoint that others wait for.
  for (const auto& queue : queues_.list()) {
    queue->request(queue->covering_checkpoint());
  }
  free_unused(gpu_.memory_bytes() / kIdleShare);
}

void Reclaimer::free_unused(std::size_t idle_bytes_kept) {
  const std::scoped_lock lock(mutex_);
  for (Released& block : reusable_.trim(idle_bytes_kept)) {
    to_free_.push_back(std::move(block));
  }
  std::erase_if(to_free_, [](const Released& item) { return item.is_free_for(nullptr); });
}

}  // namespace kiln::runtime::hsa
