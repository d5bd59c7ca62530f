#include "runtime/cuda/memory.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "runtime/exported.hpp"

namespace kiln::cuda {
namespace {

/// The driver hands out no less.
constexpr std::size_t kGranuleBytes = 512;

/// The driver packs smaller allocations together, and would share their neighbours with them.
constexpr std::size_t kSharedGranuleBytes = std::size_t{2} << 20;

constexpr std::size_t kMostPinnedBytesKept = std::size_t{1} << 30;

}  // namespace

class Memory::CudaBuffer final : public runtime::ListedBuffer {
 public:
  CudaBuffer(Memory& owner, MemoryKind kind, Block block, Track& home)
      : ListedBuffer(owner.ledger_, kind, std::bit_cast<void*>(block.address), block.bytes),
        owner_(owner),
        block_(std::move(block)),
        home_(home),
        birth_(owner.timeline_.tick()) {}

  ~CudaBuffer() override {
    unlist();
    block_.users = owner_.timeline_.work_since(birth_, home_);
    owner_.release(kind(), std::move(block_));
  }

 private:
  Memory& owner_;
  Block block_;
  Track& home_;
  Tick birth_;
};

class Memory::ImportedBuffer final : public runtime::Buffer {
 public:
  ImportedBuffer(Memory& owner, Address address, Track& home)
      : owner_(owner), address_(address), home_(home), birth_(owner.timeline_.tick()) {}

  ~ImportedBuffer() override {
    Block block = {.address = address_, .users = owner_.timeline_.work_since(birth_, home_)};
    const std::scoped_lock lock(owner_.mutex_);
    owner_.released_imports_.push_back(std::move(block));
  }

  void* address() const override { return std::bit_cast<void*>(address_); }

 private:
  Memory& owner_;
  Address address_;
  Track& home_;
  Tick birth_;
};

bool Memory::Block::is_idle() const {
  return std::ranges::all_of(users, &Work::has_finished);
}

Memory::Memory(const Context& context, Timeline& timeline, runtime::Ledger& ledger)
    : context_(context), timeline_(timeline), ledger_(ledger) {
  context.driver.check(context.driver.cuDeviceTotalMem_v2(&total_bytes_, context.device),
                       "report the size of the memory");
}

std::size_t Memory::free_bytes() const {
  const OutsideCapture scope(context_);
  std::size_t free = 0;
  std::size_t total = 0;
  context_.driver.check(context_.driver.cuMemGetInfo_v2(&free, &total), "report the free memory");
  return free;
}

std::shared_ptr<runtime::Buffer> Memory::allocate(std::size_t bytes, Track& home, Reuse reuse,
                                                  MemoryKind kind) {
  bytes = runtime::whole_granules(bytes,
                                  kind == MemoryKind::shared ? kSharedGranuleBytes : kGranuleBytes);
  const Track* own = reuse == Reuse::in_order ? &home : nullptr;
  std::vector<Track*> blockers;
  std::optional<Block> block = take_released(kind, bytes, own, blockers);
  if (!block && reuse != Reuse::in_capture) {
    poll(blockers);
    block = take_released(kind, bytes, own, blockers);
    trim();
  }
  return std::make_shared<CudaBuffer>(*this, kind,
                                      block ? *std::move(block) : fresh_block(kind, bytes), home);
}

std::optional<Memory::Block> Memory::take_released(MemoryKind kind, std::size_t bytes,
                                                   const Track* own,
                                                   std::vector<Track*>& blockers) {
  // Another process may still see a block that was shared.
  if (kind == MemoryKind::shared || ledger_.is_over_limit()) {
    return std::nullopt;
  }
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
  return released(kind).take(bytes, is_usable);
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

Memory::Block Memory::fresh_block(MemoryKind kind, std::size_t bytes) {
  const OutsideCapture scope(context_);
  const auto obtain = [&](runtime::Ledger::Charge charge) -> std::optional<Block> {
    Address address = 0;
    const Result result = ask_driver(kind, bytes, address);
    if (result == Result::out_of_memory) {
      return std::nullopt;
    }
    context_.driver.check(result, "allocate memory");
    return Block{std::move(charge), address, bytes};
  };
  return ledger_.acquire(kind, bytes, obtain, [&] { trim_all(); });
}

Result Memory::ask_driver(MemoryKind kind, std::size_t bytes, Address& address) const {
  const Driver& driver = context_.driver;
  if (kind == MemoryKind::pinned) {
    // With unified addressing, kernels reach it at the host's address.
    void* pointer = nullptr;
    const Result result =
        driver.cuMemHostAlloc(&pointer, bytes, kHostAllocPortable | kHostAllocDeviceMap);
    address = std::bit_cast<Address>(pointer);
    return result;
  }
  return kind == MemoryKind::unified ? driver.cuMemAllocManaged(&address, bytes, kAttachGlobal)
                                     : driver.cuMemAlloc_v2(&address, bytes);
}

std::string Memory::export_buffer(const runtime::Buffer& buffer) const {
  const Driver& driver = context_.driver;
  const OutsideCapture scope(context_);
  SharedMemoryHandle handle = {};
  driver.check(driver.cuIpcGetMemHandle(&handle, std::bit_cast<Address>(buffer.address())),
               "share memory");
  return runtime::exported_bytes(handle);
}

std::shared_ptr<runtime::Buffer> Memory::import_buffer(std::string_view exported, std::size_t bytes,
                                                       Track& home) {
  const Driver& driver = context_.driver;
  const OutsideCapture scope(context_);
  close_idle_imports();
  Address address = 0;
  driver.check(driver.cuIpcOpenMemHandle_v2(
                   &address, runtime::exported_as<SharedMemoryHandle>(exported), kLazyPeerAccess),
               "open another process's tensor, which that process must still hold");
  auto buffer = std::make_shared<ImportedBuffer>(*this, address, home);
  Address base = 0;
  std::size_t size = 0;
  driver.check(driver.cuMemGetAddressRange_v2(&base, &size, address), "measure shared memory");
  runtime::check_imported_size(bytes, base + size - address);
  return buffer;
}

void Memory::release(MemoryKind kind, Block block) {
  const std::scoped_lock lock(mutex_);
  released(kind).add(std::move(block));
}

void Memory::trim() {
  const std::size_t kept = ledger_.is_over_limit() ? 0 : total_bytes_ / 8;
  trim_to(MemoryKind::device, kept);
  trim_to(MemoryKind::unified, kept);
  trim_to(MemoryKind::pinned, kMostPinnedBytesKept);
  trim_to(MemoryKind::shared, 0);
  close_idle_imports();
}

void Memory::trim_all() {
  for (std::size_t kind = 0; kind < released_.size(); ++kind) {
    trim_to(static_cast<MemoryKind>(kind), 0);
  }
  close_idle_imports();
}

void Memory::trim_to(MemoryKind kind, std::size_t max_bytes) {
  std::unique_lock lock(mutex_);
  std::vector<Block> surplus = released(kind).trim(max_bytes);
  lock.unlock();
  if (surplus.empty()) {
    return;
  }
  const Driver& driver = context_.driver;
  const OutsideCapture scope(context_);
  for (Block& block : surplus) {
    if (kind != MemoryKind::pinned) {
      // The driver first waits for the work in flight.
      driver.check(driver.cuMemFree_v2(block.address), "free memory");
    } else if (block.is_idle()) {
      driver.check(driver.cuMemFreeHost(std::bit_cast<void*>(block.address)), "free pinned memory");
    } else {
      release(kind, std::move(block));
    }
  }
}

void Memory::close_idle_imports() {
  std::vector<Address> idle;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(released_imports_, [&](const Block& block) {
      const bool is_idle = block.is_idle();
      if (is_idle) {
        idle.push_back(block.address);
      }
      return is_idle;
    });
  }
  for (const Address address : idle) {
    const OutsideCapture scope(context_);
    context_.driver.check(context_.driver.cuIpcCloseMemHandle(address), "close shared memory");
  }
}

}  // namespace kiln::cuda
