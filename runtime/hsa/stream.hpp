#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "runtime/device.hpp"
#include "runtime/hsa/gpu.hpp"
#include "runtime/hsa/queue.hpp"
#include "runtime/hsa/reclaimer.hpp"

namespace kiln::runtime::hsa {

/// A stream with a hardware queue of its own.
class QueueStream final : public Stream {
 public:
  QueueStream(Device& device, Gpu& gpu, Reclaimer& reclaimer);
  QueueStream(const QueueStream&) = delete;
  QueueStream& operator=(const QueueStream&) = delete;
  /// Waits for the work in flight.
  ~QueueStream() override;

  Queue& queue() const { return *queue_; }

  Device& device() const override { return device_; }
  void launch(const Kernel& kernel, const LaunchShape& shape,
              std::span<const std::byte> arguments) override;
  Batching batching(std::size_t /*launches*/) override { return Batching::together; }
  void launch_together(std::span<const KernelLaunch> launches) override;
  void copy_to_device(void* to, const void* from, std::size_t bytes) override;
  void copy_to_host(void* to, const void* from, std::size_t bytes) override;
  void copy_on_device(void* to, const void* from, std::size_t bytes) override;
  std::shared_ptr<Event> record() override;
  void wait(const Event& event) override;
  void synchronize() override;
  FaultRecord* fault_record() override;
  void* lock_workspace(std::size_t bytes) override;
  void unlock_workspace() noexcept override { workspace_mutex_.unlock(); }

  /// Unless a call is using it.
  void drop_workspace();

 private:
  /// Host memory that the copy engine can reach, which the caller's is not. There are two, so that
  /// the host works on one while the engine works on the other.
  struct Staging {
    std::optional<Memory> memory;
    std::shared_ptr<const Signal> last_copy;
  };

  /// The staging buffer whose turn it is, once it is idle. Needs `staging_mutex_` held.
  Staging& next_staging();

  Device& device_;
  Gpu& gpu_;
  Reclaimer& reclaimer_;
  Memory fault_record_;
  std::shared_ptr<Queue> queue_;

  std::mutex staging_mutex_;
  std::array<Staging, 2> staging_;
  std::size_t staging_turn_ = 0;

  std::mutex workspace_mutex_;
  std::shared_ptr<Buffer> workspace_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace kiln::runtime::hsa
