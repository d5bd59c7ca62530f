// Queues, each with a packet processor on a thread of its own.
#include <algorithm>
#include <bit>
#include <deque>
#include <thread>
#include <utility>

#include "base/immortal.hpp"
#include "tests/amd/double/emulation.hpp"
#include "tests/amd/double/header_watch.hpp"
#include "tests/amd/double/packets.hpp"

namespace hsa_double {

struct Queue {
  hsa_queue_t descriptor = {};
  std::uint64_t agent = 0;
  void (*on_error)(hsa_status_t, hsa_queue_t*, void*) = nullptr;
  void* error_data = nullptr;
  bool profiling = false;

  std::vector<Slot> ring;
  std::uint64_t write_index = 0;
  std::uint64_t accepted = 0;
  std::uint64_t read_index = 0;
  std::deque<Work> pending;  ///< Accepted and not complete.

  bool has_unreleased_writes = false;
  bool has_stale_cache = false;
  bool failed = false;
  bool closing = false;
  std::thread processor;

  Slot& slot(std::uint64_t index) { return ring[index % ring.size()]; }
};

namespace {

/// Single-stepping is slow, and later packets are written by the same code.
constexpr std::uint64_t kWatchedPackets = 8;

Table<Queue>& queues() {
  static const kiln::Immortal<Table<Queue>> table("queue");
  return *table;
}

Queue& queue_of(const hsa_queue_t* descriptor) {
  require(descriptor != nullptr, "a null queue");
  return *queues().at(descriptor->id);
}

/// An invalid header over rubbish, so that a field which a producer leaves alone is noticed.
Slot vacant_slot() {
  Slot slot;
  slot.fill(0xA5A5A5A5);
  slot[0] = HSA_PACKET_TYPE_INVALID;
  return slot;
}

void raise_system_event(const Queue& queue, const Work& work, Lock& lock) {
  hsa_amd_event_t event = {
      .event_type = HSA_AMD_GPU_MEMORY_FAULT_EVENT,
      .memory_fault = {{queue.agent}, 0xBAD000, HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT}};
  if (work.hangs) {
    // HSA_AMD_GPU_HW_EXCEPTION_EVENT, which is later than the header.
    event.event_type = static_cast<hsa_amd_event_type_t>(1);
  }
  const auto handlers = state().event_handlers;
  lock.unlock();
  const auto handled = std::ranges::count_if(handlers, [&](const auto& handler) {
    return handler.first(&event, handler.second) == HSA_STATUS_SUCCESS;
  });
  require(handled != 0, "nobody handled a memory fault or a hang");
  lock.lock();
}

void run_kernel(Queue& queue, const Work& work, Lock& lock) {
  require(!queue.has_stale_cache, "a kernel follows a copy with no system-scope acquire");
  queue.failed = work.raises_queue_error || work.raises_memory_fault || work.hangs;
  if (work.raises_memory_fault || work.hangs) {
    raise_system_event(queue, work, lock);
    return;
  }
  lock.unlock();
  if (work.raises_queue_error) {
    require(queue.on_error != nullptr, "nobody handled a queue error");
    queue.on_error(HSA_STATUS_ERROR_EXCEPTION, &queue.descriptor, queue.error_data);
  } else {
    run_emulated(work);
  }
  lock.lock();
  require(std::equal(work.arguments.begin(), work.arguments.end(), work.kernarg),
          "an argument block was reused before its dispatch completed");
  queue.has_unreleased_writes = true;
}

/// Completes the oldest pending packet, unless the queue fails or closes first.
void process_packet(Queue& queue, Lock& lock) {
  const Work& work = queue.pending.front();
  // The slot is given back as early as is allowed, so the read index says nothing of completion.
  Slot& slot = queue.slot(queue.read_index++);
  require(std::exchange(slot, vacant_slot()) == work.packet,
          "a packet was overwritten before it was read");

  const std::uint64_t start = ticks_now();
  for (const auto& dependency : work.dependencies) {
    state().changed.wait(lock, [&] { return dependency->value == 0 || queue.closing; });
    queue.has_stale_cache |= dependency->completes_copy;
  }
  queue.has_stale_cache &= work.acquire != HSA_FENCE_SCOPE_SYSTEM;
  if (work.kernel) {
    run_kernel(queue, work, lock);
  }
  if (queue.failed || queue.closing) {
    return;
  }
  queue.has_unreleased_writes &= work.release != HSA_FENCE_SCOPE_SYSTEM;
  if (work.completion) {
    --work.completion->value;
    work.completion->lacks_release = queue.has_unreleased_writes;
    if (queue.profiling) {
      work.completion->time = {start, ticks_now()};
    }
    state().changed.notify_all();
  }
  queue.pending.pop_front();
}

void process_packets(Queue& queue) {
  Lock lock(state().mutex);
  while (!queue.closing && !queue.failed) {
    if (queue.pending.empty()) {
      state().changed.wait(lock, [&] { return queue.closing || !queue.pending.empty(); });
      lag(lock);
    } else {
      process_packet(queue, lock);
    }
  }
}

void check_header_came_last(const Slot& slot) {
  const std::optional<Slot> first_valid = first_valid_contents(slot);
  require(!first_valid || *first_valid == slot,
          "a header was valid before its packet was complete");
}

}  // namespace

void ring_doorbell(Queue& queue, std::uint64_t index) {
  check_header_came_last(queue.slot(index));
  ++state().doorbells;
  require(index < queue.write_index, "the doorbell rang for a slot that was not reserved");
  require(index >= queue.accepted, "the doorbell rang with an old index");
  require(index - queue.read_index < queue.ring.size(), "a packet was written to a full queue");
  while (queue.accepted <= index) {
    queue.pending.push_back(accept_packet(queue.slot(queue.accepted++), queue.agent));
  }
}

}  // namespace hsa_double

using namespace hsa_double;

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*callback)(hsa_status_t status, hsa_queue_t* source,
                                               void* data),
                              void* data, uint32_t /*private_segment_size*/,
                              uint32_t /*group_segment_size*/, hsa_queue_t** queue) {
  const Lock lock = enter();
  processor_of(agent);
  require(std::has_single_bit(size) && size <= kMaxQueueSize,
          "a queue's size is not a power of two within the agent's limit");
  const auto created = std::make_shared<Queue>();
  created->agent = agent.handle;
  created->on_error = callback;
  created->error_data = data;
  // A queue may be larger than was asked for.
  created->ring.assign(std::max(2 * size, kMinQueueSize), vacant_slot());
  const auto doorbell = std::make_shared<Signal>(Signal{.doorbell_of = created.get()});
  created->descriptor = {.type = type,
                         .features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
                         .base_address = created->ring.data(),
                         .doorbell_signal = {state().signals.add(doorbell)},
                         .size = static_cast<std::uint32_t>(created->ring.size()),
                         .id = queues().add(created)};
  created->processor = std::thread(process_packets, std::ref(*created));
  return answer(queue, &created->descriptor);
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  Lock lock = enter();
  Queue& closed = queue_of(queue);
  require(closed.pending.empty() || state().has_failed, "a queue destroyed with work in flight");
  closed.closing = true;
  state().changed.notify_all();
  lock.unlock();
  closed.processor.join();
  lock.lock();
  state().signals.destroy(queue->doorbell_signal.handle);
  queues().destroy(queue->id);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t* queue, int enable) {
  const Lock lock = enter();
  queue_of(queue).profiling = enable != 0;
  return HSA_STATUS_SUCCESS;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) {
  const Lock lock = enter();
  return queue_of(queue).read_index;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t value) {
  Lock lock = enter();
  Queue& target = queue_of(queue);
  const std::uint64_t index = std::exchange(target.write_index, target.write_index + value);
  if (index > target.accepted) {
    check_header_came_last(target.slot(index - 1));
  }
  lock.unlock();
  if (index < kWatchedPackets) {
    watch_header(target.slot(index));
  }
  return index;
}

/// For tests: how often any doorbell has rung.
extern "C" std::uint64_t hsa_double_doorbells() {
  const Lock lock = enter();
  return state().doorbells;
}
