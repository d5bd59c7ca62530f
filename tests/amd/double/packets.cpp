#include "tests/amd/double/packets.hpp"

#include <algorithm>
#include <bit>

namespace hsa_double {
namespace {

using kiln::runtime::LaunchShape;
using kiln::runtime::hsa::KernelMetadata;

constexpr std::uint32_t kGroupSegmentBytes = 64 * 1024;

void accept_header(Work& work) {
  const Slot& slot = work.packet;
  work.acquire = header_field(slot, HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE,
                              HSA_PACKET_HEADER_WIDTH_SCACQUIRE_FENCE_SCOPE);
  work.release = header_field(slot, HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE,
                              HSA_PACKET_HEADER_WIDTH_SCRELEASE_FENCE_SCOPE);
  const int used_bits = int{HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE} +
                        int{HSA_PACKET_HEADER_WIDTH_SCRELEASE_FENCE_SCOPE};
  require((slot[0] & 0xFFFF) >> used_bits == 0, "reserved header bits are set");
  require(std::max(work.acquire, work.release) <= HSA_FENCE_SCOPE_SYSTEM, "an unknown fence scope");
  // The specification allows overlap, but a stream must never ask for it.
  require(header_field(slot, HSA_PACKET_HEADER_BARRIER, HSA_PACKET_HEADER_WIDTH_BARRIER) == 1,
          "a packet without the barrier bit overlaps those before it");
}

void accept_completion(Work& work, hsa_signal_t signal) {
  if (signal.handle != 0) {
    work.completion = state().signals.at(signal.handle);
  }
}

void accept_barrier(Work& work) {
  const auto packet = std::bit_cast<hsa_barrier_and_packet_t>(work.packet);
  require(packet.reserved0 == 0 && packet.reserved1 == 0 && packet.reserved2 == 0,
          "a reserved field is not zero");
  for (const hsa_signal_t dependency : packet.dep_signal) {
    if (dependency.handle != 0) {
      work.dependencies.push_back(state().signals.at(dependency.handle));
    }
  }
  accept_completion(work, packet.completion_signal);
}

LaunchShape accept_shape(const hsa_kernel_dispatch_packet_t& packet, const KernelMetadata& kernel) {
  require(packet.setup >= 1 && packet.setup <= 3, "a dispatch has 1 to 3 dimensions");
  const std::array grid = {packet.grid_size_x, packet.grid_size_y, packet.grid_size_z};
  LaunchShape shape = {
      .threads = {packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z}};
  double threads = 1;
  double work_items = 1;
  for (int axis = 0; axis < 3; ++axis) {
    require(grid[axis] != 0 && shape.threads[axis] != 0, "a size is zero");
    require(axis < packet.setup || (grid[axis] == 1 && shape.threads[axis] == 1),
            "an unused dimension is not 1");
    require(grid[axis] % shape.threads[axis] == 0,
            "the grid is not whole groups of work-items, as HIP kernels assume");
    shape.blocks[axis] = grid[axis] / shape.threads[axis];
    threads *= shape.threads[axis];
    work_items *= grid[axis];
  }
  require(threads <= kernel.max_threads, "a group is larger than its kernel allows");
  require(work_items <= UINT32_MAX, "the grid has 2^32 work-items or more");
  require(packet.private_segment_size >= kernel.scratch_bytes, "the private segment is too small");
  require(packet.group_segment_size >= kernel.shared_bytes, "the group segment is too small");
  require(packet.group_segment_size <= kGroupSegmentBytes, "the group segment is too large");
  shape.dynamic_shared_bytes = packet.group_segment_size - kernel.shared_bytes;
  return shape;
}

std::map<std::string, std::uint64_t> hidden_values(const LaunchShape& shape, int dimensions) {
  std::map<std::string, std::uint64_t> values = {
      {"hidden_grid_dims", dimensions}, {"hidden_dynamic_lds_size", shape.dynamic_shared_bytes}};
  for (int axis = 0; axis < 3; ++axis) {
    const std::string name(1, "xyz"[axis]);
    values["hidden_block_count_" + name] = shape.blocks[axis];
    values["hidden_group_size_" + name] = shape.threads[axis];
    values["hidden_remainder_" + name] = 0;
    values["hidden_global_offset_" + name] = 0;
  }
  return values;
}

template <class T>
T value_of(const Work& work, const KernelMetadata::Argument& argument) {
  T value = {};
  std::memcpy(static_cast<void*>(&value), work.arguments.data() + argument.offset,
              std::min<std::size_t>(argument.bytes, sizeof value));
  return value;
}

/// The metadata does not tell a struct's pointers, such as a Span's, from its numbers.
void accept_members(Work& work, const KernelMetadata::Argument& argument, std::uint64_t agent) {
  constexpr std::uint32_t kWord = sizeof(void*);
  for (std::uint32_t start = 0; start + kWord <= argument.bytes; start += kWord) {
    const auto* address =
        value_of<const std::byte*>(work, {.offset = argument.offset + start, .bytes = kWord});
    const auto after = state().allocations.upper_bound(address);
    if (after == state().allocations.begin()) {
      continue;
    }
    const std::shared_ptr<Allocation>& allocation = std::prev(after)->second;
    if (address <= allocation->data + allocation->bytes && allocation->is_open_to(agent)) {
      work.allocations.push_back(allocation);
    }
  }
}

void accept_arguments(Work& work, const hsa_kernel_dispatch_packet_t& packet, std::uint64_t agent) {
  const KernelMetadata& kernel = work.kernel->metadata;
  work.kernarg = static_cast<const std::byte*>(packet.kernarg_address);
  const auto address = reinterpret_cast<std::uintptr_t>(work.kernarg);
  require(address % std::max(kernel.kernarg_alignment, 16U) == 0,
          "the argument block is misaligned");
  work.allocations = {reach(agent, work.kernarg, kernel.kernarg_bytes, "the argument block")};
  require(work.allocations[0]->holds_kernargs, "the argument block is not from a kernarg pool");
  work.arguments.assign(work.kernarg, work.kernarg + kernel.kernarg_bytes);

  const auto hidden = hidden_values(work.shape, packet.setup);
  for (const KernelMetadata::Argument& argument : kernel.arguments) {
    if (argument.kind == "global_buffer") {
      if (const void* pointer = value_of<const void*>(work, argument)) {
        work.allocations.push_back(reach(agent, pointer, 0, "a pointer argument"));
      }
    } else if (argument.kind == "by_value" && argument.bytes > sizeof(void*)) {
      accept_members(work, argument, agent);
    } else if (argument.is_hidden() && argument.kind != "hidden_none") {
      const auto right = hidden.find(argument.kind);
      require(right != hidden.end() && right->second == value_of<std::uint64_t>(work, argument),
              "{} is wrong", argument.kind);
    }
  }
}

void accept_dispatch(Work& work, std::uint64_t agent) {
  const auto packet = std::bit_cast<hsa_kernel_dispatch_packet_t>(work.packet);
  require(packet.reserved0 == 0 && packet.reserved2 == 0, "a reserved field is not zero");
  require(work.acquire != HSA_FENCE_SCOPE_NONE && work.release != HSA_FENCE_SCOPE_NONE,
          "a dispatch with no fence may miss what other kernels wrote");
  work.kernel = state().kernels.at(packet.kernel_object);
  require(work.kernel->emulated && work.kernel->agent == agent,
          "the kernel is not loaded on this queue's agent");
  work.shape = accept_shape(packet, work.kernel->metadata);
  accept_arguments(work, packet, agent);
  accept_completion(work, packet.completion_signal);
  work.raises_queue_error = should_fail("queue");
  work.raises_memory_fault = should_fail("fault");
  work.hangs = should_fail("hang");
}

}  // namespace

Work accept_packet(const Slot& slot, std::uint64_t agent) {
  const int type = type_of(slot);
  require(type != HSA_PACKET_TYPE_INVALID, "the doorbell rang for a packet that is still invalid");
  Work work = {.packet = slot};
  accept_header(work);
  if (type == HSA_PACKET_TYPE_BARRIER_AND) {
    accept_barrier(work);
  } else {
    require(type == HSA_PACKET_TYPE_KERNEL_DISPATCH, "an unknown packet type: {}", type);
    accept_dispatch(work, agent);
  }
  return work;
}

}  // namespace hsa_double
