#include "runtime/cuda/memory.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"

namespace kiln::cuda {
namespace {

/// The driver hands out no less.
constexpr std::size_t kGranuleBytes = 512;

double mebibytes(std::size_t bytes) {
  return static_cast<double>(bytes) / (1 << 20);
}

}  // namespace

class Memory::CudaBuffer final : public runtime::Buffer {
 public:
  CudaBuffer(Memory& owner, Block block, Track& home)
      : owner_(owner), block_(std::move(block)), home_(home), birth_(owner.timeline_.tick()) {}

  ~CudaBuffer() override {
    block_.users = owner_.timeline_.work_since(birth_, home_);
    owner_.release(std::move(block_));
  }

  void* address() const override { return std::bit_cast<void*>(block_.address); }

 private:
  Memory& owner_;
  Block block_;
  Track& home_;
  Tick birth_;
};

Memory::Memory(const Context& context, Timeline& timeline)
    : context_(context), timeline_(timeline) {
  context.driver.check(context.driver.cuDeviceTotalMem_v2(&total_bytes_, context.device),
                       "report the size of the memory");
}

std::shared_ptr<runtime::Buffer> Memory::allocate(std::size_t bytes, Track& home, Reuse reuse) {
  if (bytes <= total_bytes_) {
    bytes = (std::max<std::size_t>(bytes, 1) + kGranuleBytes - 1) / kGranuleBytes * kGranuleBytes;
  }
  const Track* own = reuse == Reuse::in_order ? &home : nullptr;
  std::vector<Track*> blockers;
  std::optional<Block> block = take_released(bytes, own, blockers);
  if (!block && reuse != Reuse::in_capture) {
    poll(blockers);
    block = take_released(bytes, own, blockers);
    trim();
  }
  return std::make_shared<CudaBuffer>(*this, block ? *std::move(block) : fresh_block(bytes), home);
}

std::optional<Memory::Block> Memory::take_released(std::size_t bytes, const Track* own,
                                                   std::vector<Track*>& blockers) {
  const auto is_usable = [&](const Block& block) {
    bool usable = true;
    for (const Work& work : block.users) {
      if (work.track == own || work.has_finished()) {
        continue;
      }
      usable = false;
      if (std::ranges::count(blockers, work.track) == 0) {
        blockers.push_back(work.track);
      }
    }
    return usable;
  };
  const std::scoped_lock lock(mutex_);
  return free_.take(bytes, is_usable);
}

void Memory::poll(std::span<Track* const> tracks) {
  const Driver& driver = context_.driver;
  const OutsideCapture scope(context_);
  const Tick tick = timeline_.tick();
  for (Track* track : tracks) {
    const std::optional<StreamHandle>& handle = track->lasting_handle();
    // Asking about a stream that takes part in a capture would spoil the capture.
    CaptureStatus status = CaptureStatus::none;
    if (handle && driver.cuStreamIsCapturing(*handle, &status) == Result::success &&
        status == CaptureStatus::none && driver.cuStreamQuery(*handle) == Result::success) {
      track->note_idle(tick);
    }
  }
}

Memory::Block Memory::fresh_block(std::size_t bytes) {
  const Driver& driver = context_.driver;
  const OutsideCapture scope(context_);
  Address address = 0;
  Result result = Result::out_of_memory;
  if (bytes <= total_bytes_) {
    result = driver.cuMemAlloc_v2(&address, bytes);
    if (result == Result::out_of_memory) {
      trim_to(0);
      result = driver.cuMemAlloc_v2(&address, bytes);
    }
  }
  if (result == Result::out_of_memory) {
    std::size_t free = 0;
    std::size_t total = 0;
    driver.check(driver.cuMemGetInfo_v2(&free, &total), "report the free memory");
    fail(ErrorKind::out_of_memory,
         "{} is out of memory: {:.1f} MiB were asked for, {:.1f} MiB of {:.1f} MiB are free, and "
         "Kiln holds {:.1f} MiB",
         context_.name, mebibytes(bytes), mebibytes(free), mebibytes(total),
         mebibytes(held_bytes_));
  }
  driver.check(result, "allocate memory");
  held_bytes_ += bytes;
  return {address, bytes};
}

void Memory::release(Block block) {
  const std::scoped_lock lock(mutex_);
  free_.add(std::move(block));
}

void Memory::trim_to(std::size_t max_bytes) {
  std::unique_lock lock(mutex_);
  const std::vector<Block> surplus = free_.trim(max_bytes);
  lock.unlock();
  if (surplus.empty()) {
    return;
  }
  const OutsideCapture scope(context_);
  for (const Block& block : surplus) {
    // The driver first waits for the work in flight.
    context_.driver.check(context_.driver.cuMemFree_v2(block.address), "free memory");
    held_bytes_ -= block.bytes;
  }
}

}  // namespace kiln::cuda
