// Kiln declares the vendor's interfaces itself. These tests hold them against the real headers.
#define __HIP_PLATFORM_AMD__ 1  // NOLINT(*-reserved-identifier, *-identifier-naming)

#include <doctest/doctest.h>
#include <hip/hiprtc.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstddef>
#include <type_traits>

#if __has_include(<amd_comgr/amd_comgr.h>)
#include <amd_comgr/amd_comgr.h>
#else
#include <amd_comgr.h>
#endif

#include "jit/compilers/hiprtc_api.hpp"
#include "runtime/hsa/api.hpp"

namespace kiln::runtime::hsa {
namespace {

/// The vendor's type that one of Kiln's stands for.
template <class T>
struct Vendor {
  using Type = T;
};
template <class T>
using VendorOf = typename Vendor<T>::Type;

template <class T>
struct Vendor<T*> {
  using Type = VendorOf<T>*;
};
template <class T>
struct Vendor<const T> {
  using Type = const VendorOf<T>;
};
template <class Result, class... Parameters>
struct Vendor<Result(Parameters...)> {
  using Type = VendorOf<Result>(VendorOf<Parameters>...);
};

template <>
struct Vendor<detail::hiprtc::Program> {
  using Type = std::remove_pointer_t<hiprtcProgram>;
};

#define STANDS_FOR(ours, theirs)                                                       \
  template <>                                                                          \
  struct Vendor<ours> {                                                                \
    using Type = theirs;                                                               \
    static_assert(sizeof(ours) == sizeof(theirs) && alignof(ours) == alignof(theirs)); \
  }

STANDS_FOR(Agent, hsa_agent_t);
STANDS_FOR(MemoryPool, hsa_amd_memory_pool_t);
STANDS_FOR(SignalHandle, hsa_signal_t);
STANDS_FOR(Reader, hsa_code_object_reader_t);
STANDS_FOR(Executable, hsa_executable_t);
STANDS_FOR(Symbol, hsa_executable_symbol_t);
STANDS_FOR(Handle<void>, hsa_loaded_code_object_t);
STANDS_FOR(Status, hsa_status_t);
STANDS_FOR(SystemInfo, hsa_system_info_t);
STANDS_FOR(AgentInfo, hsa_agent_info_t);
STANDS_FOR(DeviceType, hsa_device_type_t);
STANDS_FOR(Profile, hsa_profile_t);
STANDS_FOR(Rounding, hsa_default_float_rounding_mode_t);
STANDS_FOR(PoolInfo, hsa_amd_memory_pool_info_t);
STANDS_FOR(Segment, hsa_amd_segment_t);
STANDS_FOR(SymbolInfo, hsa_executable_symbol_info_t);
STANDS_FOR(Condition, hsa_signal_condition_t);
STANDS_FOR(WaitState, hsa_wait_state_t);
STANDS_FOR(QueueType, hsa_queue_type32_t);
STANDS_FOR(QueueDescriptor, hsa_queue_t);
STANDS_FOR(DispatchPacket, hsa_kernel_dispatch_packet_t);
STANDS_FOR(BarrierPacket, hsa_barrier_and_packet_t);
STANDS_FOR(DispatchTime, hsa_amd_profiling_dispatch_time_t);
STANDS_FOR(SharedMemoryHandle, hsa_amd_ipc_memory_t);
STANDS_FOR(SystemEvent, hsa_amd_event_t);
STANDS_FOR(detail::hiprtc::Result, hiprtcResult);
STANDS_FOR(detail::hiprtc::ComgrStatus, amd_comgr_status_t);
STANDS_FOR(detail::hiprtc::Disassembler, amd_comgr_disassembly_info_t);

template <class Ours, class Theirs>
bool same_value(Ours ours, Theirs theirs) {
  return static_cast<long>(ours) == static_cast<long>(theirs);
}

/// Later releases add `const` to some parameters, so it is enough that ours would do for theirs.
template <class Result, class... Ours, class... Theirs>
constexpr bool fits(Result (*)(Ours...), std::type_identity<Result (*)(Theirs...)>) {
  return ((std::is_same_v<Ours, Theirs> ||
           (std::is_same_v<Ours, const char**> && std::is_same_v<Theirs, const char* const*>)) &&
          ...);
}

#define CHECK_SIGNATURE(ours, name) \
  CHECK(fits(VendorOf<decltype(ours::name)>{}, std::type_identity<decltype(&::name)>{}));
#define CHECK_HSA(name, type) CHECK_SIGNATURE(Api, name)
#define CHECK_COMPILER(name, type) CHECK_SIGNATURE(detail::hiprtc::Api, name)

TEST_CASE("entry points have the vendor's signatures") {
  KILN_HSA_FUNCTIONS(CHECK_HSA);
  KILN_HIPRTC_FUNCTIONS(CHECK_COMPILER);
  KILN_COMGR_FUNCTIONS(CHECK_COMPILER);
}

TEST_CASE("constants have the vendor's values") {
  CHECK(same_value(Status::success, HSA_STATUS_SUCCESS));
  CHECK(same_value(Status::error, HSA_STATUS_ERROR));
  CHECK(same_value(Status::invalid_allocation, HSA_STATUS_ERROR_INVALID_ALLOCATION));
  CHECK(same_value(Status::out_of_resources, HSA_STATUS_ERROR_OUT_OF_RESOURCES));
  CHECK(same_value(SystemInfo::timestamp_frequency, HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY));
  CHECK(same_value(AgentInfo::name, HSA_AGENT_INFO_NAME));
  CHECK(same_value(AgentInfo::profile, HSA_AGENT_INFO_PROFILE));
  CHECK(same_value(AgentInfo::queue_min_size, HSA_AGENT_INFO_QUEUE_MIN_SIZE));
  CHECK(same_value(AgentInfo::queue_max_size, HSA_AGENT_INFO_QUEUE_MAX_SIZE));
  CHECK(same_value(AgentInfo::device, HSA_AGENT_INFO_DEVICE));
  CHECK(same_value(AgentInfo::product_name, HSA_AMD_AGENT_INFO_PRODUCT_NAME));
  CHECK(same_value(AgentInfo::bus_address, HSA_AMD_AGENT_INFO_BDFID));
  CHECK(same_value(AgentInfo::bus_domain, HSA_AMD_AGENT_INFO_DOMAIN));
  CHECK(same_value(DeviceType::cpu, HSA_DEVICE_TYPE_CPU));
  CHECK(same_value(DeviceType::gpu, HSA_DEVICE_TYPE_GPU));
  CHECK(same_value(Profile::base, HSA_PROFILE_BASE));
  CHECK(same_value(Rounding::nearest, HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR));
  CHECK(same_value(PoolInfo::segment, HSA_AMD_MEMORY_POOL_INFO_SEGMENT));
  CHECK(same_value(PoolInfo::flags, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS));
  CHECK(same_value(PoolInfo::size, HSA_AMD_MEMORY_POOL_INFO_SIZE));
  CHECK(same_value(PoolInfo::can_allocate, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED));
  CHECK(same_value(Segment::global, HSA_AMD_SEGMENT_GLOBAL));
  CHECK(same_value(PoolFlag::kernarg, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT));
  CHECK(same_value(PoolFlag::fine_grained, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED));
  CHECK(same_value(PoolFlag::coarse_grained, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED));
  CHECK(same_value(SymbolInfo::variable_size, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE));
  CHECK(same_value(SymbolInfo::variable_address, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS));
  CHECK(same_value(SymbolInfo::kernel_object, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT));
  CHECK(same_value(Condition::less, HSA_SIGNAL_CONDITION_LT));
  CHECK(same_value(WaitState::blocked, HSA_WAIT_STATE_BLOCKED));
  CHECK(same_value(WaitState::active, HSA_WAIT_STATE_ACTIVE));
  CHECK(same_value(QueueType::multiple, HSA_QUEUE_TYPE_MULTI));
  CHECK(same_value(SystemEventType::memory_fault, HSA_AMD_GPU_MEMORY_FAULT_EVENT));
  CHECK(same_value(PacketType::kernel_dispatch, HSA_PACKET_TYPE_KERNEL_DISPATCH));
  CHECK(same_value(PacketType::barrier_and, HSA_PACKET_TYPE_BARRIER_AND));
  CHECK(same_value(FenceScope::agent, HSA_FENCE_SCOPE_AGENT));
  CHECK(same_value(FenceScope::system, HSA_FENCE_SCOPE_SYSTEM));
  CHECK(same_value(kHeaderBarrierBit, HSA_PACKET_HEADER_BARRIER));
  CHECK(same_value(kHeaderAcquireBit, HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE));
  CHECK(same_value(kHeaderReleaseBit, HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE));
  CHECK(same_value(detail::hiprtc::Result::success, HIPRTC_SUCCESS));
  CHECK(same_value(detail::hiprtc::ComgrStatus::success, AMD_COMGR_STATUS_SUCCESS));
}

#define CHECK_RENAMED(Ours, ours, theirs) \
  CHECK(offsetof(Ours, ours) == offsetof(VendorOf<Ours>, theirs))
#define CHECK_FIELD(Ours, field) CHECK_RENAMED(Ours, field, field)

TEST_CASE("structures have the vendor's layout") {
  CHECK_FIELD(QueueDescriptor, base_address);
  CHECK_FIELD(QueueDescriptor, doorbell_signal);
  CHECK_FIELD(QueueDescriptor, size);
  CHECK_FIELD(DispatchPacket, header);
  CHECK_FIELD(DispatchPacket, setup);
  CHECK_RENAMED(DispatchPacket, workgroup_size, workgroup_size_x);
  CHECK_RENAMED(DispatchPacket, grid_size, grid_size_x);
  CHECK_FIELD(DispatchPacket, private_segment_size);
  CHECK_FIELD(DispatchPacket, group_segment_size);
  CHECK_FIELD(DispatchPacket, kernel_object);
  CHECK_FIELD(DispatchPacket, kernarg_address);
  CHECK_FIELD(DispatchPacket, completion_signal);
  CHECK_FIELD(BarrierPacket, header);
  CHECK_FIELD(BarrierPacket, dep_signal);
  CHECK_FIELD(BarrierPacket, completion_signal);
  CHECK_FIELD(DispatchTime, end);
  CHECK_FIELD(SystemEvent, event_type);
  CHECK_RENAMED(SystemEvent, agent, memory_fault.agent);
  CHECK_RENAMED(SystemEvent, virtual_address, memory_fault.virtual_address);
}

}  // namespace
}  // namespace kiln::runtime::hsa
