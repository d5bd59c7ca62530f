// A strict stand-in for libhsa-runtime64: a CPU, a gfx90a and a gfx1100, whose kernels run on
// Kiln's emulator. Whatever the specification forbids ends the process with a message.
//
// One lock guards everything. Work in flight holds a shared_ptr to each resource that it uses, so
// destroying one that still has another owner is a violation.
//
// HSA_DOUBLE_FAIL=queue, =fault, =hang or =copy makes the work that is submitted while it is set
// fail with a queue error, a memory fault or a failed copy.
#pragma once

#include <fmt/core.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <array>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/emu/module.hpp"
#include "runtime/hsa/code_object.hpp"
#include "tests/support/shareable_pages.hpp"

namespace hsa_double {

[[noreturn]] void violation(std::string_view what);

template <class... Args>
void require(bool holds, fmt::format_string<Args...> rule, Args&&... args) {
  if (!holds) {
    violation(fmt::vformat(rule, fmt::make_format_args(args...)));
  }
}

/// Answers a query for an attribute.
template <class Place, class T>
hsa_status_t answer(Place* destination, const T& value) {
  require(destination != nullptr, "a query has nowhere to put its answer");
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are pointers
  std::memcpy(static_cast<void*>(destination), static_cast<const void*>(&value), sizeof value);
  return HSA_STATUS_SUCCESS;
}

inline constexpr std::uint64_t kCpu = 0x100;
inline constexpr std::array<std::uint64_t, 2> kGpus = {0x101, 0x102};
inline constexpr std::uint64_t kTicksPerSecond = 100'000'000;
inline constexpr std::uint32_t kMinQueueSize = 64;
inline constexpr std::uint32_t kMaxQueueSize = 131072;

/// The GPU's processor, such as "gfx90a". Any other agent is a violation.
std::string_view processor_of(hsa_agent_t gpu);

std::uint64_t ticks_now();

/// Whether HSA_DOUBLE_FAIL is `kind`.
bool should_fail(std::string_view kind);

struct Allocation {
  std::byte* data = nullptr;
  std::size_t bytes = 0;
  std::uint64_t pool = 0;
  std::uint64_t owner = 0;
  bool holds_kernargs = false;
  std::set<std::uint64_t> guests;
  kiln::test::PagesHandle exported;
  bool is_attached = false;  ///< It is another process's.

  bool is_open_to(std::uint64_t agent) const { return agent == owner || guests.contains(agent); }
};

struct Queue;

struct Signal {
  hsa_signal_value_t value = 0;
  Queue* doorbell_of = nullptr;
  std::optional<hsa_amd_profiling_dispatch_time_t> time;
  /// It was completed while results of kernels were still in the GPU's caches.
  bool lacks_release = false;
  bool completes_copy = false;
};

struct LoadedKernel {
  kiln::runtime::hsa::KernelMetadata metadata;
  std::uint64_t agent = 0;
  std::string_view code;
  std::shared_ptr<const kiln::runtime::emu::Module> emulated;
};

/// Objects by handle. A handle is never used twice, so a stale one is always caught.
template <class T>
class Table {
 public:
  explicit Table(std::string_view kind) : kind_(kind) {}

  std::uint64_t add(std::shared_ptr<T> object);

  const std::shared_ptr<T>& at(std::uint64_t handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), "no such {}: {:#x}", kind_, handle);
    return found->second;
  }

  void destroy(std::uint64_t handle) {
    require(at(handle).use_count() == 1, "{} destroyed while in use", kind_);
    objects_.erase(handle);
  }

 private:
  std::string_view kind_;
  std::map<std::uint64_t, std::shared_ptr<T>> objects_;
};

struct State {
  std::mutex mutex;
  std::condition_variable changed;
  bool started = false;
  bool has_failed = false;  ///< Queues may then be destroyed with work that will never run.
  std::uint64_t doorbells = 0;
  std::uint64_t last_handle = 0x1000;
  std::map<const std::byte*, std::shared_ptr<Allocation>> allocations;
  Table<Signal> signals{"signal"};
  Table<LoadedKernel> kernels{"kernel"};
  std::vector<std::pair<hsa_amd_system_event_callback_t, void*>> event_handlers;
};

State& state();

template <class T>
std::uint64_t Table<T>::add(std::shared_ptr<T> object) {
  objects_[++state().last_handle] = std::move(object);
  return state().last_handle;
}

using Lock = std::unique_lock<std::mutex>;

/// Begins an entry point: takes the lock, and requires hsa_init to have been called.
Lock enter();

/// Lets the host run ahead of the device, so that work it wrongly takes for done is not.
void lag(Lock& lock);

/// The allocation that holds the whole range, which `agent` must be able to reach.
std::shared_ptr<Allocation> reach(std::uint64_t agent, const void* address, std::size_t bytes,
                                  std::string_view what);

void ring_doorbell(Queue& queue, std::uint64_t index);

}  // namespace hsa_double
