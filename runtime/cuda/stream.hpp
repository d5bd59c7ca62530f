#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "runtime/cuda/capture.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/memory.hpp"
#include "runtime/cuda/spares.hpp"
#include "runtime/cuda/timeline.hpp"
#include "runtime/device.hpp"

namespace kiln::cuda {

struct GraphHandles {
  GraphHandle graph = nullptr;  ///< Its nodes name those of the executable, so it lasts as long.
  GraphExecHandle executable = nullptr;
};

/// What a device's streams share.
struct Gpu {
  runtime::Device& device;
  Context context;
  Timeline timeline;
  Memory memory{context, timeline, device.ledger()};
  Spares<EventHandle> events;
  Spares<GraphHandles> retired_graphs;
  std::mutex peers_mutex;
  std::set<const Gpu*> peers;  ///< Those that it has copied with.
};

/// A stream of Kiln's or of the caller's. The device keeps every one for good.
class CudaStream final : public runtime::Stream {
 public:
  CudaStream(Gpu& gpu, StreamHandle handle, Track& track, FaultRecord& faults)
      : gpu_(gpu), driver_(gpu.context.driver), handle_(handle), track_(track), faults_(faults) {}

  runtime::Device& device() const override { return gpu_.device; }
  void* handle() const override { return handle_; }

  void launch(const runtime::Kernel& kernel, const runtime::LaunchShape& shape,
              std::span<const std::byte> arguments) override;
  runtime::Batching batching(std::size_t launches) override;
  void launch_graph(GraphExecHandle graph);

  void copy_to_device(void* to, const void* from, std::size_t bytes) override;
  void copy_to_host(void* to, const void* from, std::size_t bytes) override;
  void copy_on_device(void* to, const void* from, std::size_t bytes) override;
  void copy_with_peer(runtime::Device& to_device, void* to, runtime::Device& from_device,
                      const void* from, std::size_t bytes) override;

  std::shared_ptr<runtime::Event> record() override;
  void wait(const runtime::Event& event) override;
  void synchronize() override;

  FaultRecord* fault_record() override { return &faults_; }
  void* lock_workspace(std::size_t bytes) override;
  void unlock_workspace() noexcept override { workspace_mutex_.unlock(); }

  /// While the stream is capturing, the graph keeps the buffer alive too.
  std::shared_ptr<runtime::Buffer> allocate(std::size_t bytes, Reuse reuse);

  Track& track() const { return track_; }

  /// Unless a call is using it.
  void drop_workspace();
  bool is_as_new() const;

  bool is_capturing_graph() const {
    const ContextScope scope(gpu_.context);
    return is_capturing();
  }

 private:
  /// These three need the context current.
  bool is_capturing() const;
  std::shared_ptr<Capture> current_capture();
  void refuse_in_capture(std::string_view action) const;

  void wait_until_idle();
  void open_direct_path(const Gpu& peer);

  Gpu& gpu_;
  const Driver& driver_;
  StreamHandle handle_;
  Track& track_;
  FaultRecord& faults_;

  std::mutex workspace_mutex_;
  Workspace workspace_;

  std::mutex capture_mutex_;
  std::uint64_t capture_id_ = 0;
  std::weak_ptr<Capture> capture_;
};

}  // namespace kiln::cuda
