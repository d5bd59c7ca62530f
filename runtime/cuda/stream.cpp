#include "runtime/cuda/stream.hpp"

#include <bit>

#include "base/error.hpp"
#include "base/log.hpp"
#include "runtime/cuda/arguments.hpp"
#include "runtime/cuda/kernel.hpp"

namespace kiln::cuda {
namespace {

class CudaEvent final : public runtime::Event {
 public:
  /// `covered` is the work that has finished once the event has happened.
  CudaEvent(Gpu& gpu, Work covered, bool is_captured)
      : gpu_(gpu), driver_(gpu.context.driver), covered_(covered), is_captured_(is_captured) {
    if (const std::optional<EventHandle> spare = gpu.events.take()) {
      handle_ = *spare;
    } else {
      driver_.check(driver_.cuEventCreate(&handle_, 0), "create an event");
    }
  }

  ~CudaEvent() override { gpu_.events.add(handle_); }

  EventHandle handle() const { return handle_; }

  void synchronize() override {
    refuse_if_captured();
    const OutsideCapture scope(gpu_.context);
    driver_.check(driver_.cuEventSynchronize(handle_), "wait for an event");
    covered_.track->note_idle(covered_.tick);
  }

  bool is_done() override {
    refuse_if_captured();
    const OutsideCapture scope(gpu_.context);
    const Result result = driver_.cuEventQuery(handle_);
    if (result == Result::not_ready) {
      return false;
    }
    driver_.check(result, "look at an event");
    covered_.track->note_idle(covered_.tick);
    return true;
  }

  double seconds_since(const Event& start) const override {
    const OutsideCapture scope(gpu_.context);
    float milliseconds = 0;
    driver_.check(driver_.cuEventElapsedTime(&milliseconds,
                                             static_cast<const CudaEvent&>(start).handle_, handle_),
                  "time two events");
    return milliseconds / 1e3;
  }

 private:
  /// The driver would refuse too, but it would also spoil the capture.
  void refuse_if_captured() const {
    if (is_captured_) {
      fail(ErrorKind::argument,
           "the host can't wait for an event that was recorded while capturing a graph");
    }
  }

  Gpu& gpu_;
  const Driver& driver_;
  Work covered_;
  bool is_captured_;
  EventHandle handle_ = nullptr;
};

Address address_of(const void* pointer) {
  return std::bit_cast<Address>(pointer);
}

}  // namespace

void CudaStream::launch(const runtime::Kernel& kernel, const runtime::LaunchShape& shape,
                        std::span<const std::byte> arguments) {
  const auto& loaded = static_cast<const CudaKernel&>(kernel);
  const ContextScope scope(gpu_.context);
  if (is_capturing()) [[unlikely]] {
    current_capture()->keep(kernel.shared_from_this());
  }
  if (shape.dynamic_shared_bytes > 0) {
    loaded.allow_large_shared_memory();
  }
  DriverArguments packed(shape, arguments);
  void** const each = packed.each();
  void** const together = packed.together();
  // A kernel that runs in clusters declares their size itself, with __cluster_dims__.
  Result result = Result::success;
  if (shape.starts_early && driver_.can_start_early) {
    LaunchAttribute early = {LaunchAttributeName::may_start_early, {1}};
    const LaunchConfiguration configuration = {
        shape.blocks, shape.threads, shape.dynamic_shared_bytes, handle_, &early, 1};
    result = driver_.cuLaunchKernelEx(&configuration, loaded.function(), each, together);
  } else {
    result = driver_.cuLaunchKernel(
        loaded.function(), shape.blocks[0], shape.blocks[1], shape.blocks[2], shape.threads[0],
        shape.threads[1], shape.threads[2], shape.dynamic_shared_bytes, handle_, each, together);
  }
  driver_.check(result, "launch a kernel");
  track_.note_work(gpu_.timeline.now());
}

runtime::Batching CudaStream::batching(std::size_t launches) {
  // A graph can't overlap its neighbours in the stream, which a few kernels don't make up for.
  constexpr std::size_t kFewestInGraph = 4;
  if (launches < kFewestInGraph) {
    return runtime::Batching::none;
  }
  // The caller's own graph gets the kernels as its nodes.
  const ContextScope scope(gpu_.context);
  return is_capturing() ? runtime::Batching::none : runtime::Batching::graph;
}

void CudaStream::launch_graph(GraphExecHandle graph) {
  // A graph's first launch may allocate.
  const OutsideCapture scope(gpu_.context);
  driver_.check(driver_.cuGraphLaunch(graph, handle_), "launch a graph");
  track_.note_work(gpu_.timeline.now());
}

void CudaStream::copy_to_device(void* to, const void* from, std::size_t bytes) {
  const OutsideCapture scope(gpu_.context);
  refuse_in_capture("copy from the host");
  driver_.check(driver_.cuMemcpyHtoDAsync_v2(address_of(to), from, bytes, handle_),
                "copy to the device");
  // If the caller's memory is pinned, the driver has not read it yet.
  wait_until_idle();
}

void CudaStream::copy_to_host(void* to, const void* from, std::size_t bytes) {
  const OutsideCapture scope(gpu_.context);
  refuse_in_capture("copy to the host");
  driver_.check(driver_.cuMemcpyDtoHAsync_v2(to, address_of(from), bytes, handle_),
                "copy to the host");
  wait_until_idle();
}

void CudaStream::copy_on_device(void* to, const void* from, std::size_t bytes) {
  const ContextScope scope(gpu_.context);
  driver_.check(driver_.cuMemcpyAsync(address_of(to), address_of(from), bytes, handle_),
                "copy on the device");
  track_.note_work(gpu_.timeline.now());
}

void CudaStream::copy_with_peer(runtime::Device& to_device, void* to, runtime::Device& from_device,
                                const void* from, std::size_t bytes) {
  runtime::Device& peer = &to_device == &device() ? from_device : to_device;
  auto& theirs = static_cast<CudaStream&>(*peer.default_stream());
  const OutsideCapture scope(gpu_.context);
  refuse_in_capture("copy between devices");
  open_direct_path(theirs.gpu_);
  wait(*theirs.record());
  copy_on_device(to, from, bytes);
  // So the peer's allocator, which sees only its own streams, knows that its memory is in use.
  theirs.wait(*record());
  theirs.track_.note_work(theirs.gpu_.timeline.now());
}

void CudaStream::open_direct_path(const Gpu& peer) {
  const std::scoped_lock lock(gpu_.peers_mutex);
  if (!gpu_.peers.insert(&peer).second || peer.context.device == gpu_.context.device) {
    return;
  }
  int possible = 0;
  driver_.check(driver_.cuDeviceCanAccessPeer(&possible, gpu_.context.device, peer.context.device),
                "ask about a link between devices");
  if (possible != 0) {
    // If it fails, the path is open already, or the driver goes through the host's memory.
    const Result result = driver_.cuCtxEnablePeerAccess(peer.context.handle, 0);
    logging::debug("opening {} to {}: {}", peer.context.name, gpu_.context.name,
                   driver_.describe(result));
  }
}

std::shared_ptr<runtime::Event> CudaStream::record() {
  const ContextScope scope(gpu_.context);
  auto event =
      std::make_shared<CudaEvent>(gpu_, Work{&track_, gpu_.timeline.tick()}, is_capturing());
  driver_.check(driver_.cuEventRecord(event->handle(), handle_), "record an event");
  return event;
}

void CudaStream::wait(const runtime::Event& event) {
  const ContextScope scope(gpu_.context);
  driver_.check(
      driver_.cuStreamWaitEvent(handle_, static_cast<const CudaEvent&>(event).handle(), 0),
      "make a stream wait");
}

void CudaStream::synchronize() {
  const OutsideCapture scope(gpu_.context);
  refuse_in_capture("wait");
  wait_until_idle();
  gpu_.memory.trim();
  runtime::raise_fault(faults_);
}

void* CudaStream::lock_workspace(std::size_t bytes) {
  const ContextScope scope(gpu_.context);
  std::unique_lock lock(workspace_mutex_);
  const std::shared_ptr<Capture> capture = is_capturing() ? current_capture() : nullptr;
  Workspace& workspace = capture ? capture->workspace() : workspace_;
  if (!workspace.buffer || workspace.bytes < bytes) {
    // Released first, so that its memory can be used if the GPU is nearly full.
    workspace = {};
    workspace = {allocate(bytes, Reuse::in_order), bytes};
  }
  lock.release();
  return workspace.buffer->address();
}

std::shared_ptr<runtime::Buffer> CudaStream::allocate(std::size_t bytes, Reuse reuse) {
  const ContextScope scope(gpu_.context);
  if (!is_capturing()) {
    return gpu_.memory.allocate(bytes, track_, reuse);
  }
  std::shared_ptr<runtime::Buffer> buffer = gpu_.memory.allocate(bytes, track_, Reuse::in_capture);
  current_capture()->keep(buffer);
  return buffer;
}

void CudaStream::drop_workspace() {
  if (const std::unique_lock lock(workspace_mutex_, std::try_to_lock); lock) {
    workspace_ = {};
  }
}

bool CudaStream::is_as_new() const {
  const OutsideCapture scope(gpu_.context);
  return !is_capturing() && driver_.cuStreamQuery(handle_) == Result::success &&
         !faults_.has_news();
}

bool CudaStream::is_capturing() const {
  // The legacy stream can't be captured.
  if (handle_ == nullptr) {
    return false;
  }
  CaptureStatus status = CaptureStatus::none;
  driver_.check(driver_.cuStreamIsCapturing(handle_, &status), "look at a stream");
  // One that has been spoilt lasts until the caller ends it.
  return status != CaptureStatus::none;
}

std::shared_ptr<Capture> CudaStream::current_capture() {
  CaptureStatus status = CaptureStatus::none;
  std::uint64_t id = 0;
  GraphHandle graph = nullptr;
  driver_.check(driver_.cuStreamGetCaptureInfo_v2(handle_, &status, &id, &graph, nullptr, nullptr),
                "look at a capture");
  if (status != CaptureStatus::active) {
    fail(ErrorKind::device, "the stream's capture has been spoilt, or ended by another thread");
  }
  const std::scoped_lock lock(capture_mutex_);
  std::shared_ptr<Capture> capture = id == capture_id_ ? capture_.lock() : nullptr;
  if (!capture) {
    const OutsideCapture scope(gpu_.context);
    capture = Capture::attach(driver_, graph);
    capture_ = capture;
    capture_id_ = id;
  }
  return capture;
}

void CudaStream::refuse_in_capture(std::string_view action) const {
  // The driver would refuse too, but it would also spoil the capture.
  if (is_capturing()) {
    fail(ErrorKind::argument, "can't {} on a stream that is capturing a graph", action);
  }
  CaptureStatus ignored = CaptureStatus::none;
  if (handle_ == nullptr &&
      driver_.cuStreamIsCapturing(nullptr, &ignored) == Result::capture_implicit) {
    fail(ErrorKind::argument,
         "can't {} on the default stream while a blocking stream is capturing a graph", action);
  }
}

void CudaStream::wait_until_idle() {
  const Tick tick = gpu_.timeline.tick();
  driver_.check(driver_.cuStreamSynchronize(handle_), "finish a stream's work");
  track_.note_idle(tick);
}

}  // namespace kiln::cuda
