// One GPU agent, and the owners of the runtime's simple resources on it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/fork.hpp"
#include "runtime/hsa/api.hpp"
#include "runtime/weak_list.hpp"

namespace kiln::runtime::hsa {

class Signal;

/// Starts the runtime on first use and lists its agents of one type. Throws, saying why, if it
/// does not start.
std::vector<Agent> agents_of_type(DeviceType type);

/// What the streams, buffers and kernels of one device share. It outlives them all.
class Gpu {
 public:
  Gpu(std::string name, Agent agent);

  template <class T>
  T info(AgentInfo what) const {
    check_not_forked();
    T value = {};
    check(api().hsa_agent_get_info(agent_, what, &value), "describe a GPU");
    return value;
  }
  std::string text_info(AgentInfo what) const;

  const std::string& name() const { return name_; }
  Agent agent() const { return agent_; }
  MemoryPool device_pool() const { return device_pool_; }
  /// Host memory that is coherent with the GPU while kernels run, and fit for their arguments.
  MemoryPool host_pool() const { return host_pool_; }
  std::size_t memory_bytes() const { return memory_bytes_; }
  std::uint64_t ticks_per_second() const { return ticks_per_second_; }

  /// A failure stops the whole device for good, as its streams may be waiting for each other.
  /// What the stopped work might still touch is then never freed.
  void set_failure(std::string cause);
  bool failed() const { return failed_.load(std::memory_order_acquire) || is_in_child(); }
  bool is_in_child() const { return opened_in_.is_in_child(); }
  void check_not_forked() const { opened_in_.check("the HSA runtime"); }
  void throw_if_failed() const;

  /// A copy tells of its failure only by making its completion signal negative.
  void watch_copy(const std::shared_ptr<const Signal>& done) { copies_.add(done); }

  /// Like `throw_if_failed`, but looks at the copies first. For use in any loop that waits.
  void poll_for_failure();

 private:
  static Status on_system_event(const SystemEvent* event, void* self);

  std::string name_;
  Agent agent_;
  MemoryPool device_pool_;
  MemoryPool host_pool_;
  std::size_t memory_bytes_ = 0;
  std::uint64_t ticks_per_second_ = 0;

  ForkWatch opened_in_;
  std::atomic<bool> failed_ = false;
  std::once_flag failure_once_;
  std::string failure_;  ///< Constant once `failed_` is set.

  WeakList<const Signal> copies_;
};

/// A counter that packets and copies decrement when they complete.
class Signal {
 public:
  explicit Signal(Gpu& gpu, std::int64_t value = 1);
  Signal(const Signal&) = delete;
  Signal& operator=(const Signal&) = delete;
  ~Signal();

  SignalHandle handle() const { return handle_; }
  std::int64_t value() const { return api().hsa_signal_load_scacquire(handle_); }

  /// Returns once the value is at most `value`. Throws if the device fails first.
  void wait_for(std::int64_t value) const;

 private:
  Gpu& gpu_;
  SignalHandle handle_;
};

/// One allocation from a pool, which the GPU can reach.
class Memory {
 public:
  enum class Place : std::uint8_t { device, host };

  /// Throws ErrorKind::out_of_memory if there is no room.
  Memory(Gpu& gpu, Place place, std::size_t bytes);

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

 private:
  struct Free {
    Gpu* gpu;
    void operator()(std::byte* data) const;
  };

  std::unique_ptr<std::byte, Free> data_;
  std::size_t size_;
};

}  // namespace kiln::runtime::hsa
