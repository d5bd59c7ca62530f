#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <array>
#include <cstdint>
#include <string>

namespace kiln::test {

/// A program on the bare HSA interface that keeps every rule, for a test to spoil. It is ready to
/// launch `describe` on the first GPU.
struct Client {
  /// The argument block of `describe`, as code object version 5 lays it out.
  struct Arguments {
    void* sizes;
    std::uint64_t rotation;
    std::array<std::uint32_t, 3> block_count;
    std::array<std::uint16_t, 3> group_size;
    std::array<std::uint16_t, 3> remainder;
    std::array<std::uint64_t, 2> reserved;
    std::array<std::uint64_t, 3> global_offset;
    std::uint16_t grid_dims;
  };

  // The double's memory pools.
  static constexpr hsa_amd_memory_pool_t kHostPool = {1};
  static constexpr hsa_amd_memory_pool_t kKernargPool = {2};
  static constexpr hsa_amd_memory_pool_t kDevicePool = {4};

  explicit Client(std::string code_object);

  static std::uint16_t header(hsa_packet_type_t type,
                              hsa_fence_scope_t acquire = HSA_FENCE_SCOPE_SYSTEM,
                              hsa_fence_scope_t release = HSA_FENCE_SCOPE_SYSTEM);
  static hsa_signal_t new_signal();
  static void wait(hsa_signal_t signal);

  /// A page that the GPU can reach.
  void* allocate(hsa_amd_memory_pool_t pool) const;
  hsa_executable_t load(hsa_agent_t agent) const;
  std::uint64_t kernel_object(hsa_executable_t from) const;

  std::uint32_t* reserve_slot();
  void ring() const;
  void submit(const void* any_packet);

  /// Submits a barrier that holds the queue until `signal` is 0.
  void hold_until(hsa_signal_t signal, hsa_fence_scope_t scope = HSA_FENCE_SCOPE_SYSTEM);

  /// Submits `packet` behind a barrier, which `gate` opens.
  void launch_held();
  void launch_and_wait();

  std::string code;
  std::array<hsa_agent_t, 3> agents = {};  ///< The CPU and the two GPUs.
  hsa_agent_t gpu = {};
  hsa_code_object_reader_t reader = {};
  hsa_executable_t executable = {};
  hsa_queue_t* queue = nullptr;
  std::uint64_t index = 0;
  hsa_signal_t gate = {};
  void* buffer = nullptr;
  Arguments* arguments = nullptr;
  hsa_kernel_dispatch_packet_t packet = {};
};

}  // namespace kiln::test
