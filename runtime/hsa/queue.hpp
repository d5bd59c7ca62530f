// An in-order hardware queue.
//
// A dispatch carries no signal and only device-wide fences, which keeps back-to-back kernels cheap.
// The host learns of progress from checkpoints instead: barrier packets with system-wide fences,
// each of which decrements one signal. They are numbered from 1 in the order of the queue.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/device.hpp"
#include "runtime/hsa/gpu.hpp"
#include "runtime/hsa/kernel.hpp"

namespace kiln::runtime::hsa {

using Checkpoint = std::int64_t;

class Queue {
 public:
  explicit Queue(Gpu& gpu);

  /// Rings the doorbell once for them all, unless it has to wait for room.
  void dispatch(std::span<const KernelLaunch> launches);

  /// Returns a signal that falls to 0, and is stamped with the time, when the work so far is done
  /// and its results can be seen from outside the GPU.
  std::shared_ptr<const Signal> mark();

  /// Holds later work back until `signal` is 0.
  void hold_until(const std::shared_ptr<const Signal>& signal);

  /// Has a copy engine work in the queue's order. Returns a signal that falls to 0 when it is done.
  std::shared_ptr<const Signal> copy(void* to, const void* from, std::size_t bytes);

  /// The first checkpoint that follows all the work so far. It may not be in the queue yet.
  Checkpoint covering_checkpoint() const { return covering_.load(std::memory_order_acquire); }

  bool has_passed(Checkpoint checkpoint) const;

  /// Puts `checkpoint` in the queue, unless it is there already.
  void request(Checkpoint checkpoint);

  void wait_for(Checkpoint checkpoint);

  /// Waits for the work so far.
  void drain() { wait_for(covering_checkpoint()); }

 private:
  static constexpr std::size_t kKernargChunks = 8;

  struct Destroy {
    const Gpu* gpu;
    void operator()(QueueDescriptor* queue) const {
      if (!gpu->is_in_child()) {
        api().hsa_queue_destroy(queue);
      }
    }
  };

  struct Retained {
    Checkpoint until;
    std::shared_ptr<const Signal> signal;
  };

  // These need `mutex_` held.
  std::byte* allocate_kernarg(std::size_t bytes);
  void submit_checkpoint();
  void submit_barrier(SignalHandle dependency, SignalHandle completion);
  /// Keeps `signal` alive until the work so far, and the next packet, are done.
  void retain(std::shared_ptr<const Signal> signal);
  template <class Packet>
  void write(const Packet& packet);
  void ring_doorbell();

  Gpu& gpu_;
  Signal progress_;
  Memory kernargs_;

  std::mutex mutex_;
  std::uint64_t next_packet_ = 0;
  std::uint64_t announced_packets_ = 0;
  std::uint64_t known_read_index_ = 0;
  FenceScope next_acquire_ = FenceScope::system;
  Checkpoint submitted_ = 0;
  std::atomic<Checkpoint> covering_ = 0;
  std::deque<Retained> retained_;

  /// Argument blocks are cut from one chunk at a time, which is reused after its checkpoint.
  std::array<Checkpoint, kKernargChunks> chunk_free_after_ = {};
  std::size_t chunk_ = 0;
  std::size_t chunk_used_ = 0;

  /// Last, so that the hardware lets go before the memory and signals above are freed.
  std::unique_ptr<QueueDescriptor, Destroy> queue_{nullptr, {&gpu_}};
};

}  // namespace kiln::runtime::hsa
