#include "runtime/hsa/queue.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <limits>
#include <thread>
#include <utility>

namespace kiln::runtime::hsa {
namespace {

constexpr std::uint32_t kPreferredPackets = 1024;
constexpr std::int64_t kProgressStart = std::int64_t{1} << 62;

/// Every packet has the barrier bit, without which it would overlap those before it.
constexpr std::uint16_t header_of(PacketType type, FenceScope acquire, FenceScope release) {
  return static_cast<std::uint16_t>(static_cast<int>(type) | 1 << kHeaderBarrierBit |
                                    static_cast<int>(acquire) << kHeaderAcquireBit |
                                    static_cast<int>(release) << kHeaderReleaseBit);
}

/// The packet processor may take a slot the moment that its first word is valid, doorbell or not.
void publish(std::uint32_t* slot, const std::array<std::uint32_t, 16>& words) {
  std::copy(words.begin() + 1, words.end(), slot + 1);
  std::atomic_ref(*slot).store(words[0], std::memory_order_release);
}

void on_queue_error(Status status, QueueDescriptor* /*queue*/, void* gpu) {
  static_cast<Gpu*>(gpu)->set_failure("a queue error: " + describe(status));
}

}  // namespace

Queue::Queue(Gpu& gpu)
    : gpu_(gpu),
      progress_(gpu, kProgressStart),
      kernargs_(gpu, Memory::Place::host, kKernargChunks * kMaxKernargBytes) {
  const std::uint32_t packets =
      std::clamp(kPreferredPackets, gpu.info<std::uint32_t>(AgentInfo::queue_min_size),
                 gpu.info<std::uint32_t>(AgentInfo::queue_max_size));
  constexpr std::uint32_t kNoHint = std::numeric_limits<std::uint32_t>::max();
  QueueDescriptor* queue = nullptr;
  check(api().hsa_queue_create(gpu.agent(), packets, QueueType::multiple, on_queue_error, &gpu,
                               kNoHint, kNoHint, &queue),
        "create a queue for a stream");
  queue_.reset(queue);
  check(api().hsa_amd_profiling_set_profiler_enabled(queue, 1), "turn on timestamps");
}

template <class Packet>
void Queue::write(const Packet& packet) {
  gpu_.throw_if_failed();
  while (next_packet_ - known_read_index_ >= queue_->size) {
    ring_doorbell();
    const std::uint64_t read_index = api().hsa_queue_load_read_index_scacquire(queue_.get());
    if (std::exchange(known_read_index_, read_index) == read_index) {
      gpu_.poll_for_failure();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
  using Words = std::array<std::uint32_t, 16>;
  const std::uint64_t index = api().hsa_queue_add_write_index_screlease(queue_.get(), 1);
  Words& slot = static_cast<Words*>(queue_->base_address)[index & (queue_->size - 1)];
  publish(slot.data(), std::bit_cast<Words>(packet));
  next_packet_ = index + 1;
}

void Queue::ring_doorbell() {
  if (std::exchange(announced_packets_, next_packet_) != next_packet_) {
    api().hsa_signal_store_screlease(queue_->doorbell_signal,
                                     static_cast<std::int64_t>(next_packet_ - 1));
  }
}

void Queue::submit_barrier(SignalHandle dependency, SignalHandle completion) {
  write(BarrierPacket{
      .header = header_of(PacketType::barrier_and, FenceScope::system, FenceScope::system),
      .dep_signal = {dependency},
      .completion_signal = completion});
  ring_doorbell();
  // The host or a copy may answer a barrier by writing to memory that the GPU has cached.
  next_acquire_ = FenceScope::system;
}

void Queue::submit_checkpoint() {
  submit_barrier({}, progress_.handle());
  ++submitted_;
}

std::byte* Queue::allocate_kernarg(std::size_t bytes) {
  const std::size_t lines = (bytes + kKernargAlignment - 1) / kKernargAlignment;
  const std::size_t rounded = std::max<std::size_t>(lines, 1) * kKernargAlignment;
  if (chunk_used_ + rounded > kMaxKernargBytes) {
    submit_checkpoint();
    chunk_free_after_[chunk_] = submitted_;
    const std::size_t next = (chunk_ + 1) % kKernargChunks;
    progress_.wait_for(kProgressStart - chunk_free_after_[next]);
    chunk_ = next;
    chunk_used_ = 0;
  }
  std::byte* block = kernargs_.data() + chunk_ * kMaxKernargBytes + chunk_used_;
  chunk_used_ += rounded;
  return block;
}

void Queue::dispatch(std::span<const KernelLaunch> launches) {
  gpu_.throw_if_failed();
  for (const auto& [kernel, shape, arguments] : launches) {
    static_cast<const LoadedKernel&>(*kernel).check_launch(gpu_, shape, arguments.size());
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& [kernel, shape, arguments] : launches) {
    const auto& loaded = static_cast<const LoadedKernel&>(*kernel);
    DispatchPacket packet =
        loaded.prepare(shape, arguments, allocate_kernarg(loaded.kernarg_bytes()));
    packet.header = header_of(PacketType::kernel_dispatch, next_acquire_, FenceScope::agent);
    covering_.store(submitted_ + 1, std::memory_order_release);
    write(packet);
    next_acquire_ = FenceScope::agent;
  }
  ring_doorbell();
}

void Queue::retain(std::shared_ptr<const Signal> signal) {
  while (!retained_.empty() && has_passed(retained_.front().until)) {
    retained_.pop_front();
  }
  // A stream that is never synchronised still needs checkpoints, or the list would only grow.
  constexpr std::size_t kSignalsPerCheckpoint = 32;
  if (retained_.size() >= kSignalsPerCheckpoint &&
      retained_[retained_.size() - kSignalsPerCheckpoint].until > submitted_) {
    submit_checkpoint();
  }
  covering_.store(submitted_ + 1, std::memory_order_release);
  retained_.push_back({submitted_ + 1, std::move(signal)});
}

std::shared_ptr<const Signal> Queue::mark() {
  auto signal = std::make_shared<const Signal>(gpu_);
  const std::scoped_lock lock(mutex_);
  retain(signal);
  submit_barrier({}, signal->handle());
  return signal;
}

void Queue::hold_until(const std::shared_ptr<const Signal>& signal) {
  const std::scoped_lock lock(mutex_);
  retain(signal);
  submit_barrier(signal->handle(), {});
}

std::shared_ptr<const Signal> Queue::copy(void* to, const void* from, std::size_t bytes) {
  const std::shared_ptr<const Signal> ready = mark();
  auto done = std::make_shared<const Signal>(gpu_);
  gpu_.watch_copy(done);
  const SignalHandle dependency = ready->handle();

  const std::scoped_lock lock(mutex_);
  retain(done);
  // Both agents of a copy must reach both buffers, which only the GPU is sure to.
  check(api().hsa_amd_memory_async_copy(to, gpu_.agent(), from, gpu_.agent(), bytes, 1, &dependency,
                                        done->handle()),
        "start a copy");
  submit_barrier(done->handle(), {});
  retain(ready);
  return done;
}

bool Queue::has_passed(Checkpoint checkpoint) const {
  return progress_.value() <= kProgressStart - checkpoint;
}

void Queue::request(Checkpoint checkpoint) {
  gpu_.throw_if_failed();
  const std::scoped_lock lock(mutex_);
  if (checkpoint > submitted_) {
    submit_checkpoint();
  }
}

void Queue::wait_for(Checkpoint checkpoint) {
  request(checkpoint);
  progress_.wait_for(kProgressStart - checkpoint);
}

}  // namespace kiln::runtime::hsa
