#include "tests/amd/violations/client.hpp"

#include <atomic>
#include <cstring>
#include <utility>

namespace kiln::test {

Client::Client(std::string code_object) : code(std::move(code_object)) {
  hsa_init();
  hsa_agent_t* next = agents.data();
  hsa_iterate_agents(
      [](hsa_agent_t agent, void* cursor) {
        *(*static_cast<hsa_agent_t**>(cursor))++ = agent;
        return HSA_STATUS_SUCCESS;
      },
      static_cast<void*>(&next));
  gpu = agents[1];
  hsa_code_object_reader_create_from_memory(code.data(), code.size(), &reader);
  executable = load(gpu);
  hsa_executable_freeze(executable, nullptr);
  hsa_queue_create(gpu, 32, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue);
  gate = new_signal();
  buffer = allocate(kDevicePool);
  arguments = new (allocate(kKernargPool)) Arguments{
      .sizes = buffer, .block_count = {2, 1, 1}, .group_size = {64, 1, 1}, .grid_dims = 1};
  packet = {.header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH),
            .setup = 1,
            .workgroup_size_x = 64,
            .workgroup_size_y = 1,
            .workgroup_size_z = 1,
            .grid_size_x = 128,
            .grid_size_y = 1,
            .grid_size_z = 1,
            .private_segment_size = 1024,
            .group_segment_size = 1024,
            .kernel_object = kernel_object(executable),
            .kernarg_address = arguments,
            .completion_signal = new_signal()};
}

std::uint16_t Client::header(hsa_packet_type_t type, hsa_fence_scope_t acquire,
                             hsa_fence_scope_t release) {
  return type << HSA_PACKET_HEADER_TYPE | 1 << HSA_PACKET_HEADER_BARRIER |
         acquire << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
         release << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

hsa_signal_t Client::new_signal() {
  hsa_signal_t signal = {};
  hsa_signal_create(1, 0, nullptr, &signal);
  return signal;
}

void Client::wait(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                                   HSA_WAIT_STATE_BLOCKED) != 0) {
  }
}

void* Client::allocate(hsa_amd_memory_pool_t pool) const {
  void* memory = nullptr;
  hsa_amd_memory_pool_allocate(pool, 4096, 0, &memory);
  hsa_amd_agents_allow_access(1, &gpu, nullptr, memory);
  return memory;
}

hsa_executable_t Client::load(hsa_agent_t agent) const {
  hsa_executable_t loaded = {};
  hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR, nullptr,
                            &loaded);
  hsa_executable_load_agent_code_object(loaded, agent, reader, nullptr, nullptr);
  return loaded;
}

std::uint64_t Client::kernel_object(hsa_executable_t from) const {
  hsa_executable_symbol_t symbol = {};
  hsa_executable_get_symbol_by_name(from, "describe.kd", &gpu, &symbol);
  std::uint64_t object = 0;
  hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &object);
  return object;
}

std::uint32_t* Client::reserve_slot() {
  index = hsa_queue_add_write_index_screlease(queue, 1);
  return static_cast<std::uint32_t*>(queue->base_address) + index % queue->size * 16;
}

void Client::ring() const {
  hsa_signal_store_screlease(queue->doorbell_signal, static_cast<hsa_signal_value_t>(index));
}

void Client::submit(const void* any_packet) {
  std::array<std::uint32_t, 16> words = {};
  std::memcpy(words.data(), any_packet, sizeof words);
  std::uint32_t* slot = reserve_slot();
  std::memcpy(slot + 1, &words[1], sizeof words - sizeof words[0]);
  std::atomic_ref(*slot).store(words[0], std::memory_order_release);
  ring();
}

void Client::hold_until(hsa_signal_t signal, hsa_fence_scope_t scope) {
  const hsa_barrier_and_packet_t barrier = {
      .header = header(HSA_PACKET_TYPE_BARRIER_AND, scope, scope), .dep_signal = {signal}};
  submit(&barrier);
}

void Client::launch_held() {
  hold_until(gate);
  submit(&packet);
}

void Client::launch_and_wait() {
  submit(&packet);
  wait(packet.completion_signal);
}

}  // namespace kiln::test
