// All that Kiln uses of the HSA runtime, declared here so that building needs no ROCm.
// tests/amd/headers_test.cpp holds every declaration against hsa.h and hsa_ext_amd.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace kiln::runtime::hsa {

template <class Tag>
struct Handle {
  std::uint64_t handle = 0;
};

using Agent = Handle<struct AgentTag>;
using MemoryPool = Handle<struct MemoryPoolTag>;
using SignalHandle = Handle<struct SignalTag>;
using Reader = Handle<struct ReaderTag>;
using Executable = Handle<struct ExecutableTag>;
using Symbol = Handle<struct SymbolTag>;

// NOLINTBEGIN(performance-enum-size): these cross the library's interface as 32-bit values.
enum class Status : std::uint32_t {
  success = 0,
  error = 0x1000,
  invalid_allocation = 0x1003,
  out_of_resources = 0x1008
};
enum class SystemInfo : std::uint32_t { timestamp_frequency = 3 };
enum class AgentInfo : std::uint32_t {
  name = 0,
  profile = 4,
  queue_min_size = 13,
  queue_max_size = 14,
  device = 17,
  bus_address = 0xA006,
  product_name = 0xA009,
  bus_domain = 0xA00F,
  free_memory = 0xA015,  ///< Older runtimes refuse it.
};
enum class DeviceType : std::uint32_t { cpu = 0, gpu = 1 };
enum class Profile : std::uint32_t { base = 0 };
enum class Rounding : std::uint32_t { nearest = 2 };
enum class PoolInfo : std::uint32_t { segment = 0, flags = 1, size = 2, can_allocate = 5 };
enum class Segment : std::uint32_t { global = 0 };
enum class PoolFlag : std::uint32_t { kernarg = 1, fine_grained = 2, coarse_grained = 4 };
enum class SymbolInfo : std::uint32_t {
  variable_size = 9,
  variable_address = 21,
  kernel_object = 22
};
enum class Condition : std::uint32_t { less = 2 };
enum class WaitState : std::uint32_t { blocked = 0, active = 1 };
enum class QueueType : std::uint32_t { multiple = 0 };
enum class SystemEventType : std::uint32_t { memory_fault = 0, hardware_exception = 1 };
// NOLINTEND(performance-enum-size)

enum class PacketType : std::uint8_t { kernel_dispatch = 2, barrier_and = 3 };
enum class FenceScope : std::uint8_t { agent = 1, system = 2 };

/// Where each field of a packet's header starts.
inline constexpr int kHeaderBarrierBit = 8;
inline constexpr int kHeaderAcquireBit = 9;
inline constexpr int kHeaderReleaseBit = 11;

/// The size of the text that AgentInfo::name and AgentInfo::product_name give.
inline constexpr std::size_t kNameBytes = 64;

struct QueueDescriptor {
  QueueType type;
  std::uint32_t features;
  void* base_address;
  SignalHandle doorbell_signal;
  std::uint32_t size;
  std::uint32_t reserved1;
  std::uint64_t id;
};

struct DispatchPacket {
  std::uint16_t header = 0;
  std::uint16_t setup = 0;  ///< The number of dimensions.
  std::array<std::uint16_t, 3> workgroup_size = {};
  std::uint16_t reserved0 = 0;
  std::array<std::uint32_t, 3> grid_size = {};  ///< In work-items, not in groups.
  std::uint32_t private_segment_size = 0;
  std::uint32_t group_segment_size = 0;
  std::uint64_t kernel_object = 0;
  void* kernarg_address = nullptr;
  std::uint64_t reserved2 = 0;
  SignalHandle completion_signal;
};

struct BarrierPacket {
  std::uint16_t header = 0;
  std::uint16_t reserved0 = 0;
  std::uint32_t reserved1 = 0;
  std::array<SignalHandle, 5> dep_signal = {};
  std::uint64_t reserved2 = 0;
  SignalHandle completion_signal;
};

struct DispatchTime {
  std::uint64_t start;
  std::uint64_t end;
};

/// A hardware exception has only the first two fields.
struct SystemEvent {
  SystemEventType event_type;
  Agent agent;
  std::uint64_t virtual_address;
  std::uint32_t fault_reason_mask;
};

struct SharedMemoryHandle {
  std::array<std::uint32_t, 8> words;
};

using AgentVisitor = Status (*)(Agent, void*);
using PoolVisitor = Status (*)(MemoryPool, void*);
using QueueErrorHandler = void (*)(Status, QueueDescriptor*, void*);
using SystemEventHandler = Status (*)(const SystemEvent*, void*);

// clang-format off
/// X(name, type) for each entry point.
#define KILN_HSA_FUNCTIONS(X)                                                                      \
  X(hsa_init, Status())                                                                            \
  X(hsa_status_string, Status(Status, const char**))                                               \
  X(hsa_system_get_info, Status(SystemInfo, void*))                                                \
  X(hsa_amd_register_system_event_handler, Status(SystemEventHandler, void*))                      \
  X(hsa_iterate_agents, Status(AgentVisitor, void*))                                               \
  X(hsa_agent_get_info, Status(Agent, AgentInfo, void*))                                           \
  X(hsa_amd_agent_iterate_memory_pools, Status(Agent, PoolVisitor, void*))                         \
  X(hsa_amd_memory_pool_get_info, Status(MemoryPool, PoolInfo, void*))                             \
  X(hsa_amd_memory_pool_allocate, Status(MemoryPool, std::size_t, std::uint32_t, void**))          \
  X(hsa_amd_memory_pool_free, Status(void*))                                                       \
  X(hsa_amd_agents_allow_access,                                                                   \
    Status(std::uint32_t, const Agent*, const std::uint32_t*, const void*))                        \
  X(hsa_amd_memory_async_copy,                                                                     \
    Status(void*, Agent, const void*, Agent, std::size_t, std::uint32_t, const SignalHandle*,      \
           SignalHandle))                                                                          \
  X(hsa_amd_ipc_memory_create, Status(void*, std::size_t, SharedMemoryHandle*))                    \
  X(hsa_amd_ipc_memory_attach,                                                                     \
    Status(const SharedMemoryHandle*, std::size_t, std::uint32_t, const Agent*, void**))           \
  X(hsa_amd_ipc_memory_detach, Status(void*))                                                      \
  X(hsa_signal_create, Status(std::int64_t, std::uint32_t, const Agent*, SignalHandle*))           \
  X(hsa_signal_destroy, Status(SignalHandle))                                                      \
  X(hsa_signal_load_scacquire, std::int64_t(SignalHandle))                                         \
  X(hsa_signal_store_screlease, void(SignalHandle, std::int64_t))                                  \
  X(hsa_signal_wait_scacquire,                                                                     \
    std::int64_t(SignalHandle, Condition, std::int64_t, std::uint64_t, WaitState))                 \
  X(hsa_queue_create,                                                                              \
    Status(Agent, std::uint32_t, QueueType, QueueErrorHandler, void*, std::uint32_t,               \
           std::uint32_t, QueueDescriptor**))                                                      \
  X(hsa_queue_destroy, Status(QueueDescriptor*))                                                   \
  X(hsa_queue_load_read_index_scacquire, std::uint64_t(const QueueDescriptor*))                    \
  X(hsa_queue_add_write_index_screlease, std::uint64_t(const QueueDescriptor*, std::uint64_t))     \
  X(hsa_amd_profiling_set_profiler_enabled, Status(QueueDescriptor*, int))                         \
  X(hsa_amd_profiling_get_dispatch_time, Status(Agent, SignalHandle, DispatchTime*))               \
  X(hsa_code_object_reader_create_from_memory, Status(const void*, std::size_t, Reader*))          \
  X(hsa_code_object_reader_destroy, Status(Reader))                                                \
  X(hsa_executable_create_alt, Status(Profile, Rounding, const char*, Executable*))                \
  X(hsa_executable_load_agent_code_object,                                                         \
    Status(Executable, Agent, Reader, const char*, Handle<void>*))                                 \
  X(hsa_executable_freeze, Status(Executable, const char*))                                        \
  X(hsa_executable_destroy, Status(Executable))                                                    \
  X(hsa_executable_get_symbol_by_name, Status(Executable, const char*, const Agent*, Symbol*))     \
  X(hsa_executable_symbol_get_info, Status(Symbol, SymbolInfo, void*))
// clang-format on

struct Api {
#define KILN_DECLARE(name, type) std::add_pointer_t<type> name = nullptr;
  KILN_HSA_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// Loads the library on first use, without starting it. Throws, saying what is missing.
const Api& api();

/// The runtime's own words for `status`.
std::string describe(Status status);

/// Throws a device error unless `status` is a success. `doing` reads like "create a queue".
void check(Status status, std::string_view doing);

}  // namespace kiln::runtime::hsa
