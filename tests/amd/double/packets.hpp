// The rules that a packet must keep when it is submitted.
#pragma once

#include "tests/amd/double/state.hpp"

namespace hsa_double {

using Slot = std::array<std::uint32_t, 16>;

inline int header_field(const Slot& slot, hsa_packet_header_t start,
                        hsa_packet_header_width_t width) {
  return static_cast<int>(slot[0] >> start) & ((1 << width) - 1);
}

inline int type_of(const Slot& slot) {
  return header_field(slot, HSA_PACKET_HEADER_TYPE, HSA_PACKET_HEADER_WIDTH_TYPE);
}

/// A packet that has been accepted, with all that it uses until it completes.
struct Work {
  Slot packet = {};
  int acquire = HSA_FENCE_SCOPE_NONE;
  int release = HSA_FENCE_SCOPE_NONE;
  std::vector<std::shared_ptr<Signal>> dependencies;
  std::shared_ptr<Signal> completion;

  std::shared_ptr<LoadedKernel> kernel;  ///< Null for a barrier.
  kiln::runtime::LaunchShape shape;
  const std::byte* kernarg = nullptr;
  std::vector<std::byte> arguments;  ///< What was at `kernarg` on submission.
  std::vector<std::shared_ptr<Allocation>> allocations;
  bool raises_queue_error = false;
  bool raises_memory_fault = false;
  bool hangs = false;
};

Work accept_packet(const Slot& slot, std::uint64_t agent);

}  // namespace hsa_double
