#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <deque>
#include <map>
#include <mutex>
#include <span>
#include <thread>
#include <utility>

#include "base/error.hpp"
#include "runtime/cuda/backend.hpp"
#include "runtime/cuda/graph.hpp"
#include "runtime/cuda/kernel.hpp"
#include "runtime/cuda/stream.hpp"

namespace kiln::cuda {
namespace {

int generation_of(const Context& context) {
  constexpr int kOldest = 70;
  const int major = context.attribute(DeviceAttribute::compute_capability_major);
  const int minor = context.attribute(DeviceAttribute::compute_capability_minor);
  const int generation = major * 10 + minor;
  if (generation < kOldest) {
    fail(ErrorKind::unavailable, "{} has compute capability {}.{}, and Kiln needs 7.0 or later",
         context.name, major, minor);
  }
  return generation;
}

Context open_context(int ordinal) {
  const Driver& driver = Driver::get();
  Context context = {driver, fmt::format("cuda:{}", ordinal)};
  driver.check(driver.cuDeviceGet(&context.device, ordinal), "find " + context.name);
  driver.check(driver.cuDevicePrimaryCtxRetain(&context.handle, context.device),
               "open " + context.name);
  return context;
}

Target target_of(const Context& context) {
  Target target = nvidia_target(generation_of(context));
  // A kernel whose blocks stay for all its work needs no more of them than run at once.
  target.processors = context.attribute(DeviceAttribute::multiprocessor_count);
  return target;
}

/// A pointer to a stream that is never destroyed. Copying it touches no shared counter.
std::shared_ptr<runtime::Stream> unowned(CudaStream& stream) {
  return {std::shared_ptr<void>(), &stream};
}

class CudaDevice final : public runtime::Device {
 public:
  explicit CudaDevice(Context context)
      : gpu_{*this, std::move(context)}, target_(target_of(gpu_.context)) {
    default_stream_ = unowned(add_stream(nullptr, Lifetime::lasting));
  }

  const std::string& name() const override { return gpu_.context.name; }
  const Target& target() const override { return target_; }
  const Context& context() const { return gpu_.context; }
  std::size_t memory_bytes() const override { return gpu_.memory.total_bytes(); }
  std::size_t free_bytes() const override { return gpu_.memory.free_bytes(); }

  bool is_peer(const runtime::Device& other) const override {
    return &other != this && dynamic_cast<const CudaDevice*>(&other) != nullptr;
  }

  std::string pci_address() const override {
    driver_.check_not_forked();
    std::array<char, 32> text = {};
    driver_.check(driver_.cuDeviceGetPCIBusId(text.data(), text.size() - 1, gpu_.context.device),
                  "find the device on the bus");
    std::ranges::transform(text, text.begin(), [](char c) { return std::tolower(c); });
    return text.data();
  }

  std::string description() const override {
    driver_.check_not_forked();
    std::array<char, 256> text = {};
    driver_.check(driver_.cuDeviceGetName(text.data(), text.size() - 1, gpu_.context.device),
                  "name the device");
    return text.data();
  }

  std::shared_ptr<runtime::Buffer> allocate(
      std::size_t bytes, const std::shared_ptr<runtime::Stream>& stream) override {
    return static_cast<CudaStream&>(*stream).allocate(bytes, Reuse::in_order);
  }

  std::shared_ptr<runtime::Buffer> allocate_for_any_stream(std::size_t bytes) override {
    return static_cast<CudaStream&>(*default_stream_).allocate(bytes, Reuse::idle);
  }

  std::shared_ptr<runtime::Buffer> allocate_as(MemoryKind kind, std::size_t bytes) override {
    driver_.check_not_forked();
    return gpu_.memory.allocate(bytes, default_track(), Reuse::idle, kind);
  }

  void release_cached() override {
    {
      const std::scoped_lock lock(mutex_);
      std::ranges::for_each(streams_, &CudaStream::drop_workspace);
    }
    finish_all_work();
    gpu_.memory.trim_all();
  }

  std::string export_memory(const runtime::Buffer& buffer) override {
    return gpu_.memory.export_buffer(buffer);
  }

  std::shared_ptr<runtime::Buffer> import_memory(std::string_view exported,
                                                 std::size_t bytes) override {
    return gpu_.memory.import_buffer(exported, bytes, default_track());
  }

  std::unique_ptr<runtime::LaunchGraph> make_graph(
      std::span<const runtime::KernelLaunch> launches) override {
    return std::make_unique<CudaGraph>(gpu_, launches);
  }

  std::shared_ptr<runtime::Kernel> load(const runtime::Binary& binary,
                                        const std::string& entry) override {
    constexpr std::size_t kMaxRetiredModules = 64;
    unload_retired_modules(kMaxRetiredModules);
    return std::make_shared<CudaKernel>(gpu_.context, retired_modules_, binary, entry);
  }

  void encode(const runtime::TensorMapShape& shape, std::span<std::byte> parameter) const override {
    alignas(128) std::array<std::byte, 128> map = {};
    // The engine only moves the elements, so their width is all that it needs to know.
    const MapElement element = shape.element_bytes == 1   ? MapElement::u8
                               : shape.element_bytes == 2 ? MapElement::u16
                                                          : MapElement::u32;
    const ContextScope scope(gpu_.context);
    driver_.check(driver_.cuTensorMapEncodeTiled(
                      reinterpret_cast<TensorMapHandle>(map.data()), element, shape.sizes.size(),
                      shape.address, shape.sizes.data(), shape.strides.data(), shape.box.data(),
                      shape.steps.data(), MapInterleave::none, MapSwizzle::bytes_128,
                      MapPromotion::bytes_128, MapFill::zeros),
                  "describe a tensor to the copy engine");
    std::ranges::copy(map, parameter.begin());
  }

  /// The legacy stream, so that it is in order with the caller's own work on its default stream.
  const std::shared_ptr<runtime::Stream>& default_stream() override { return default_stream_; }

  std::shared_ptr<runtime::Stream> create_stream() override {
    return {&spare_or_new_stream(), [this](CudaStream* stream) {
              stream->drop_workspace();
              spare_streams_.add(stream);
            }};
  }

  std::shared_ptr<runtime::Stream> borrow_stream(void* handle) override {
    if (handle == nullptr || std::bit_cast<std::uintptr_t>(handle) == kStreamLegacy) {
      return default_stream_;
    }
    // A thread tends to borrow one stream again and again, and then takes no lock.
    thread_local struct {
      const CudaDevice* device;
      void* handle;
      CudaStream* stream;
    } latest = {};
    if (latest.device != this || latest.handle != handle) {
      latest = {this, handle, &intern(static_cast<StreamHandle>(handle))};
    }
    return unowned(*latest.stream);
  }

  void synchronize() override {
    finish_all_work();
    gpu_.memory.trim();
    const std::scoped_lock lock(mutex_);
    for (CudaStream& stream : streams_) {
      runtime::raise_fault(*stream.fault_record());
    }
  }

 private:
  enum class Lifetime : std::uint8_t { lasting, callers };

  Track& default_track() const { return static_cast<CudaStream&>(*default_stream_).track(); }

  void finish_all_work() {
    const OutsideCapture scope(gpu_.context);
    const Tick tick = gpu_.timeline.tick();
    driver_.check(driver_.cuCtxSynchronize(), "finish the device's work");
    gpu_.timeline.note_all_idle(tick);
    CudaGraph::destroy_retired(gpu_);
    unload_retired_modules(0);
  }

  CudaStream& spare_or_new_stream() {
    if (const std::optional<CudaStream*> spare = spare_streams_.take()) {
      if ((*spare)->is_as_new()) {
        return **spare;
      }
      spare_streams_.add(*spare);
    }
    const OutsideCapture scope(gpu_.context);
    StreamHandle handle = nullptr;
    driver_.check(driver_.cuStreamCreate(&handle, kStreamNonBlocking), "create a stream");
    const std::scoped_lock lock(mutex_);
    return add_stream(handle, Lifetime::lasting);
  }

  CudaStream& intern(StreamHandle handle) {
    // That handle means a different stream in each thread.
    const bool per_thread = std::bit_cast<std::uintptr_t>(handle) == kStreamPerThread;
    const std::scoped_lock lock(mutex_);
    CudaStream*& stream =
        borrowed_[{handle, per_thread ? std::this_thread::get_id() : std::thread::id()}];
    if (stream == nullptr) {
      stream = &add_stream(handle, Lifetime::callers);
    }
    return *stream;
  }

  /// Needs `mutex_`.
  CudaStream& add_stream(StreamHandle handle, Lifetime lifetime) {
    FaultRecord& faults = new_fault_record();
    Track& track = gpu_.timeline.add_track(lifetime == Lifetime::lasting ? std::optional(handle)
                                                                         : std::nullopt);
    return streams_.emplace_back(gpu_, handle, track, faults);
  }

  /// In pinned host memory, which kernels reach at the same address. Pinning is slow, so it is done
  /// for many records at once.
  FaultRecord& new_fault_record() {
    constexpr std::size_t kRecordsAtOnce = 16;
    if (unused_fault_records_.empty()) {
      const OutsideCapture scope(gpu_.context);
      void* memory = nullptr;
      driver_.check(driver_.cuMemHostAlloc(&memory, kRecordsAtOnce * sizeof(FaultRecord),
                                           kHostAllocDeviceMap),
                    "allocate pinned memory");
      unused_fault_records_ = {static_cast<FaultRecord*>(memory), kRecordsAtOnce};
    }
    FaultRecord& record = unused_fault_records_.front();
    unused_fault_records_ = unused_fault_records_.subspan(1);
    record = {};
    return record;
  }

  void unload_retired_modules(std::size_t keep) {
    while (const std::optional<ModuleHandle> module = retired_modules_.take(keep)) {
      const OutsideCapture scope(gpu_.context);
      CudaGraph::destroy_retired(gpu_);
      // The driver first waits for the work in flight. It does not say so, so a test checks it.
      driver_.check(driver_.cuModuleUnload(*module), "unload a kernel");
    }
  }

  const Driver& driver_ = Driver::get();
  Gpu gpu_;
  Target target_;
  Spares<ModuleHandle> retired_modules_;
  Spares<CudaStream*> spare_streams_;
  std::shared_ptr<runtime::Stream> default_stream_;

  std::mutex mutex_;  ///< Guards what follows.
  std::deque<CudaStream> streams_;
  std::map<std::pair<StreamHandle, std::thread::id>, CudaStream*> borrowed_;
  std::span<FaultRecord> unused_fault_records_;
};

}  // namespace
}  // namespace kiln::cuda

namespace kiln::runtime {

Discovery discover_cuda() {
  try {
    const cuda::Driver& driver = cuda::Driver::get();
    int count = 0;
    driver.check(driver.cuDeviceGetCount(&count), "count its devices");
    return {count, count == 0 ? "NVIDIA's driver reports no GPU" : ""};
  } catch (const Error& error) {
    return {.why_none = error.what()};
  }
}

CudaClocks cuda_clocks(const Device& device) {
  const cuda::Context& context = static_cast<const cuda::CudaDevice&>(device).context();
  // Memory moves data on both edges of its clock.
  const double transfers = 2e3 * context.attribute(cuda::DeviceAttribute::memory_clock_kilohertz);
  return {1e3 * context.attribute(cuda::DeviceAttribute::clock_kilohertz),
          transfers * context.attribute(cuda::DeviceAttribute::memory_bus_bits) / 8};
}

bool is_capturing_graph(const Stream& stream) {
  const auto* own = dynamic_cast<const cuda::CudaStream*>(&stream);
  return own != nullptr && own->is_capturing_graph();
}

std::unique_ptr<Device> open_cuda(int ordinal) {
  return std::make_unique<cuda::CudaDevice>(cuda::open_context(ordinal));
}

CallersContext identify_cuda_context(void* handle) {
  const cuda::Driver& driver = cuda::Driver::get();
  const cuda::Context context = {driver, {}, 0, static_cast<cuda::ContextHandle>(handle)};
  const cuda::ContextScope scope(context);
  CallersContext found = {.handle = handle};
  driver.check(driver.cuCtxGetDevice(&found.device), "find a context's device");
  for (int device = 0;; ++found.ordinal) {
    driver.check(driver.cuDeviceGet(&device, found.ordinal), "find a context's device");
    if (device == found.device) {
      break;
    }
  }
  // Retaining a primary context that is not in use would create it, at a cost in time and memory.
  unsigned flags = 0;
  int in_use = 0;
  driver.check(driver.cuDevicePrimaryCtxGetState(found.device, &flags, &in_use),
               "look at the primary context");
  if (in_use != 0) {
    cuda::ContextHandle primary = nullptr;
    driver.check(driver.cuDevicePrimaryCtxRetain(&primary, found.device), "open a device");
    found.is_primary = primary == context.handle;
    driver.check(driver.cuDevicePrimaryCtxRelease_v2(found.device), "close a device");
  }
  // A later context may get the same handle, but never the same ID.
  unsigned long long id = 0;
  driver.check(driver.cuCtxGetId(context.handle, &id), "identify a context");
  found.name = found.is_primary ? fmt::format("cuda:{}", found.ordinal)
                                : fmt::format("cuda:{}@{}", found.ordinal, id);
  return found;
}

std::unique_ptr<Device> open_cuda_context(const CallersContext& context) {
  return std::make_unique<cuda::CudaDevice>(
      cuda::Context{cuda::Driver::get(), context.name, context.device,
                    static_cast<cuda::ContextHandle>(context.handle)});
}

}  // namespace kiln::runtime
