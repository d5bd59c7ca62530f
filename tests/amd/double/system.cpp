// Start-up, agents and signals.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/environment.hpp"
#include "base/immortal.hpp"
#include "runtime/hsa/api.hpp"
#include "tests/amd/double/state.hpp"

namespace hsa_double {

void violation(std::string_view what) {
  fmt::print(stderr, "HSA violation: {}\n", what);
  std::fflush(stderr);
  std::_Exit(EXIT_FAILURE);
}

State& state() {
  static const kiln::Immortal<State> instance;
  return *instance;
}

Lock enter() {
  static const pid_t process = getpid();
  require(getpid() == process, "a forked child uses its parent's runtime");
  Lock lock(state().mutex);
  require(state().started, "a call before hsa_init");
  return lock;
}

void lag(Lock& lock) {
  lock.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(300));
  lock.lock();
}

std::string_view processor_of(hsa_agent_t gpu) {
  require(std::ranges::count(kGpus, gpu.handle) == 1, "agent {:#x} is not a GPU", gpu.handle);
  return gpu.handle == kGpus[0] ? "gfx90a" : "gfx1100";
}

using Ticks = std::chrono::duration<std::uint64_t, std::ratio<1, kTicksPerSecond>>;

std::uint64_t ticks_now() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<Ticks>(now).count();
}

bool should_fail(std::string_view kind) {
  const bool fails = kiln::environment("HSA_DOUBLE_FAIL") == kind;
  state().has_failed |= fails;
  return fails;
}

namespace {

hsa_status_t answer_text(void* destination, std::string_view text) {
  std::array<char, 64> padded = {};
  text.copy(padded.data(), padded.size() - 1);
  return answer(destination, padded);
}

bool satisfies(hsa_signal_value_t value, hsa_signal_condition_t condition,
               hsa_signal_value_t operand) {
  switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ:
      return value == operand;
    case HSA_SIGNAL_CONDITION_NE:
      return value != operand;
    case HSA_SIGNAL_CONDITION_LT:
      return value < operand;
    case HSA_SIGNAL_CONDITION_GTE:
      return value >= operand;
  }
  violation("an unknown signal condition");
}

hsa_signal_value_t observe(const Signal& signal) {
  require(signal.doorbell_of == nullptr, "a doorbell was read");
  require(!signal.lacks_release, "the host saw work complete with no system-scope release");
  return signal.value;
}

}  // namespace
}  // namespace hsa_double

using namespace hsa_double;

hsa_status_t hsa_init() {
  const Lock lock(state().mutex);
  state().started = true;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_status_string(hsa_status_t status, const char** status_string) {
  switch (status) {
    case HSA_STATUS_ERROR_OUT_OF_RESOURCES:
      return answer(status_string, +"HSA_STATUS_ERROR_OUT_OF_RESOURCES");
    case HSA_STATUS_ERROR_EXCEPTION:
      return answer(status_string, +"HSA_STATUS_ERROR_EXCEPTION");
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* value) {
  const Lock lock = enter();
  require(attribute == HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, "an unknown system attribute");
  return answer(value, kTicksPerSecond);
}

hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t callback,
                                                   void* data) {
  const Lock lock = enter();
  state().event_handlers.emplace_back(callback, data);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*callback)(hsa_agent_t agent, void* data),
                                void* data) {
  enter();
  for (const std::uint64_t agent : {kCpu, kGpus[0], kGpus[1]}) {
    if (const hsa_status_t status = callback({agent}, data); status != HSA_STATUS_SUCCESS) {
      return status;
    }
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
  const Lock lock = enter();
  const bool cpu = agent.handle == kCpu;
  const std::string_view name = cpu ? "host" : processor_of(agent);
  // AMD's own attributes lie outside the enumeration's range, so it can't be read as one.
  switch (std::bit_cast<int>(attribute)) {
    case HSA_AGENT_INFO_NAME:
      return answer_text(value, name);
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return answer_text(value, fmt::format("HSA test double ({})", name));
    case HSA_AGENT_INFO_DEVICE:
      return answer(value, cpu ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_PROFILE:
      return answer(value, cpu ? HSA_PROFILE_FULL : HSA_PROFILE_BASE);
    case HSA_AGENT_INFO_QUEUE_MIN_SIZE:
      return answer(value, kMinQueueSize);
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
      return answer(value, kMaxQueueSize);
    case HSA_AMD_AGENT_INFO_BDFID:
      return answer(value, static_cast<std::uint32_t>((0xc0 + agent.handle - kCpu) << 8U));
    case HSA_AMD_AGENT_INFO_DOMAIN:
      return answer(value, std::uint32_t{0});
    case static_cast<int>(kiln::runtime::hsa::AgentInfo::free_memory):
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;  // As the release of the header does.
    default:
      violation("an unknown agent attribute");
  }
}

hsa_status_t hsa_signal_create(hsa_signal_value_t initial_value, uint32_t num_consumers,
                               const hsa_agent_t* consumers, hsa_signal_t* signal) {
  const Lock lock = enter();
  require(num_consumers == 0 || consumers != nullptr, "a signal's consumers are missing");
  return answer(signal, state().signals.add(std::make_shared<Signal>(Signal{initial_value})));
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  const Lock lock = enter();
  require(state().signals.at(signal.handle)->doorbell_of == nullptr, "a doorbell was destroyed");
  state().signals.destroy(signal.handle);
  return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal) {
  const Lock lock = enter();
  return observe(*state().signals.at(signal.handle));
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  const Lock lock = enter();
  Signal& target = *state().signals.at(signal.handle);
  if (target.doorbell_of != nullptr) {
    ring_doorbell(*target.doorbell_of, value);
  } else {
    target = {value};
  }
  state().changed.notify_all();
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t compare_value,
                                             uint64_t timeout_hint,
                                             hsa_wait_state_t /*wait_state_hint*/) {
  Lock lock = enter();
  const std::shared_ptr<Signal> awaited = state().signals.at(signal.handle);
  // A wait may return before its condition holds, and every third one does.
  static int waits = 0;
  if (++waits % 3 != 0) {
    state().changed.wait_for(lock, Ticks(std::min(timeout_hint, kTicksPerSecond)),
                             [&] { return satisfies(awaited->value, condition, compare_value); });
  }
  return observe(*awaited);
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t agent, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t* time) {
  const Lock lock = enter();
  processor_of(agent);
  const auto& stamped = state().signals.at(signal.handle)->time;
  if (!stamped) {
    violation("a time was read from a signal that no profiled packet has completed");
  }
  return answer(time, *stamped);
}
