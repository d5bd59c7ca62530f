#include "runtime/hsa/gpu.hpp"

#include <unistd.h>

#include <cerrno>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.hpp"

namespace kiln::runtime::hsa {
namespace {

template <class T>
Status append_to_vector(T item, void* vector) {
  static_cast<std::vector<T>*>(vector)->push_back(item);
  return Status::success;
}

/// The runtime says only "out of resources" when it can't reach the kernel's driver.
std::string explain_failure_to_start(Status status) {
  if (access("/dev/kfd", R_OK | W_OK) == 0) {
    return describe(status);
  }
  if (errno == ENOENT) {
    return "there is no /dev/kfd, so there is no AMD GPU or its amdgpu driver is not loaded";
  }
  return fmt::format("/dev/kfd: {}; the user must be in the group that owns it, usually 'render'",
                     std::generic_category().message(errno));
}

template <class T>
T pool_info(MemoryPool pool, PoolInfo what) {
  T value = {};
  check(api().hsa_amd_memory_pool_get_info(pool, what, &value), "describe a memory pool");
  return value;
}

std::optional<MemoryPool> find_pool(Agent agent, std::initializer_list<PoolFlag> flags) {
  std::uint32_t wanted = 0;
  for (const PoolFlag flag : flags) {
    wanted |= static_cast<std::uint32_t>(flag);
  }
  std::vector<MemoryPool> pools;
  check(api().hsa_amd_agent_iterate_memory_pools(agent, append_to_vector<MemoryPool>, &pools),
        "list memory pools");
  for (const MemoryPool pool : pools) {
    if (pool_info<Segment>(pool, PoolInfo::segment) == Segment::global &&
        pool_info<bool>(pool, PoolInfo::can_allocate) &&
        (pool_info<std::uint32_t>(pool, PoolInfo::flags) & wanted) == wanted) {
      return pool;
    }
  }
  return std::nullopt;
}

MemoryPool find_host_pool() {
  for (const Agent cpu : agents_of_type(DeviceType::cpu)) {
    if (const auto pool = find_pool(cpu, {PoolFlag::kernarg, PoolFlag::fine_grained})) {
      return *pool;
    }
  }
  fail(ErrorKind::unavailable, "the HSA runtime offers no memory for kernel arguments");
}

}  // namespace

std::vector<Agent> agents_of_type(DeviceType type) {
  static const Status started = api().hsa_init();
  static const ForkWatch started_in;
  started_in.check("the HSA runtime");
  if (started != Status::success) {
    fail(ErrorKind::unavailable, "the HSA runtime did not start: {}",
         explain_failure_to_start(started));
  }
  std::vector<Agent> agents;
  check(api().hsa_iterate_agents(append_to_vector<Agent>, &agents), "list agents");
  std::erase_if(agents, [type](Agent agent) {
    DeviceType found = {};
    check(api().hsa_agent_get_info(agent, AgentInfo::device, &found), "describe an agent");
    return found != type;
  });
  return agents;
}

Gpu::Gpu(std::string name, Agent agent)
    : name_(std::move(name)), agent_(agent), host_pool_(find_host_pool()) {
  // An integrated GPU may have no memory of its own.
  device_pool_ = find_pool(agent, {PoolFlag::coarse_grained}).value_or(host_pool_);
  memory_bytes_ = pool_info<std::size_t>(device_pool_, PoolInfo::size);
  check(api().hsa_system_get_info(SystemInfo::timestamp_frequency, &ticks_per_second_),
        "read the clock's rate");
  check(api().hsa_amd_register_system_event_handler(on_system_event, this),
        "listen for memory faults");
}

std::string Gpu::text_info(AgentInfo what) const {
  return info<std::array<char, kNameBytes + 1>>(what).data();
}

// The runtime calls every handler that was registered, and aborts the process unless one of them
// answers with a success.
Status Gpu::on_system_event(const SystemEvent* event, void* self) {
  Gpu& gpu = *static_cast<Gpu*>(self);
  const bool is_fault = event->event_type == SystemEventType::memory_fault;
  const bool is_known = is_fault || event->event_type == SystemEventType::hardware_exception;
  if (!is_known || event->agent.handle != gpu.agent_.handle) {
    return Status::error;
  }
  gpu.set_failure(is_fault ? fmt::format("a memory fault at address {:#x}", event->virtual_address)
                           : "a hang or an ECC error, which reset the GPU");
  return Status::success;
}

void Gpu::set_failure(std::string cause) {
  std::call_once(failure_once_, [&] {
    failure_ = std::move(cause);
    failed_.store(true, std::memory_order_release);
  });
}

void Gpu::throw_if_failed() const {
  check_not_forked();
  if (failed()) {
    fail(ErrorKind::device, "{} has stopped after {}", name_, failure_);
  }
}

void Gpu::poll_for_failure() {
  throw_if_failed();
  for (const auto& done : copies_.list()) {
    if (done->value() < 0) {
      set_failure("a failed copy");
    }
  }
  throw_if_failed();
}

Signal::Signal(Gpu& gpu, std::int64_t value) : gpu_(gpu) {
  gpu.throw_if_failed();
  check(api().hsa_signal_create(value, 0, nullptr, &handle_), "create a signal");
}

Signal::~Signal() {
  if (!gpu_.failed()) {
    api().hsa_signal_destroy(handle_);
  }
}

void Signal::wait_for(std::int64_t value) const {
  if (gpu_.is_in_child()) {
    gpu_.throw_if_failed();
  }
  // Short work is met by spinning for 100 microseconds. After that the thread sleeps, and wakes 20
  // times a second because a failed queue signals nothing. Any wait may also return early.
  std::uint64_t timeout = gpu_.ticks_per_second() / 10'000;
  WaitState state = WaitState::active;
  while (true) {
    const std::int64_t seen =
        api().hsa_signal_wait_scacquire(handle_, Condition::less, value + 1, timeout, state);
    if (seen >= 0 && seen <= value) {
      return;
    }
    gpu_.poll_for_failure();
    timeout = gpu_.ticks_per_second() / 20;
    state = WaitState::blocked;
  }
}

Memory::Memory(Gpu& gpu, Place place, std::size_t bytes) : data_(nullptr, {&gpu}), size_(bytes) {
  gpu.throw_if_failed();
  const MemoryPool pool = place == Place::device ? gpu.device_pool() : gpu.host_pool();
  void* address = nullptr;
  const Status status = api().hsa_amd_memory_pool_allocate(pool, bytes, 0, &address);
  // The second is the answer to more than the pool could ever give.
  if (status == Status::out_of_resources || status == Status::invalid_allocation) {
    fail(ErrorKind::out_of_memory, "{} has no room for {} bytes", gpu.name(), bytes);
  }
  check(status, "allocate memory");
  data_.reset(static_cast<std::byte*>(address));
  if (pool.handle == gpu.host_pool().handle) {
    const Agent agent = gpu.agent();
    check(api().hsa_amd_agents_allow_access(1, &agent, nullptr, address), "share host memory");
  }
}

void Memory::Free::operator()(std::byte* data) const {
  if (!gpu->failed()) {
    api().hsa_amd_memory_pool_free(data);
  }
}

}  // namespace kiln::runtime::hsa
