// What work in flight must not lose: kinds of memory, copies between contexts, and sharing.
#include "kiln/memory.hpp"

#include "tests/cuda/caller.hpp"
#include "tests/support/environment.hpp"

namespace kiln::cuda {
namespace {

int& word_of(const Tensor& tensor) {
  return *static_cast<int*>(tensor.data());
}

/// A context of the caller's own, which is not left current.
class OwnContext {
 public:
  explicit OwnContext(const Caller& gpu) : gpu_(gpu) {
    succeeds(gpu.api.cuCtxCreate_v2(&handle_, 0, 0));
    succeeds(gpu.driver.cuCtxPopCurrent_v2(&handle_));
  }
  OwnContext(const OwnContext&) = delete;
  OwnContext& operator=(const OwnContext&) = delete;
  ~OwnContext() { gpu_.api.cuCtxDestroy_v2(handle_); }

  ContextHandle handle() const { return handle_; }

 private:
  const Caller& gpu_;
  ContextHandle handle_ = nullptr;
};

TEST_CASE("kernels and the host both reach pinned and unified memory") {
  with_gpu([](const Caller& gpu) {
    const Stream stream(Access::wrap(gpu.device));
    for (const MemoryKind kind : {MemoryKind::pinned, MemoryKind::unified}) {
      const Tensor value = Tensor::empty({}, i32, stream.device(), kind);
      word_of(value) = 40;
      Caller::launch(Access::of(stream), *gpu.load(), {value.data(), value.data(), 0, 2});
      stream.synchronize();
      CHECK(word_of(value) == 42);
    }
  });
}

TEST_CASE("a copy to pinned memory does not wait, and its memory is not reused meanwhile") {
  if (test::is_racechecked()) {
    return test::skip("under racecheck every launch waits");
  }
  with_gpu([](const Caller& gpu) {
    const Stream stream(Access::wrap(gpu.device));
    const auto kernel = gpu.load();
    const auto pinned = [&] { return Tensor::empty({}, i32, stream.device(), MemoryKind::pinned); };
    const Tensor value = gpu.number(1);
    const Tensor kept = pinned();
    std::optional<Tensor> dropped = pinned();
    const void* address = dropped->data();
    // A third block, so that the driver need not be asked for one, which might wait.
    pinned();
    word_of(kept) = -1;
    Caller::launch(Access::of(stream), *kernel, {value.data(), value.data(), 10 * kLongTime, 1});
    kept.copy_from(stream, value);
    dropped->copy_from(stream, value);
    const Event copied = stream.record();
    CHECK_FALSE(copied.is_done());
    dropped.reset();
    CHECK(pinned().data() != address);
    copied.synchronize();
    CHECK(copied.is_done());
    CHECK(word_of(kept) == 2);
    CHECK(pinned().data() != nullptr);
  });
}

TEST_CASE("the caller's own context is a device apart, and the primary one is the GPU itself") {
  with_gpu([](const Caller& gpu) {
    CHECK(Device::borrow(gpu.primary.handle) == Device("cuda:0"));
    check_fails(ErrorKind::argument, "null context", [] { Device::borrow(nullptr); });
    std::vector<Device> seen;
    // The second may get the first's handle.
    for (int turn = 0; turn < 2; ++turn) {
      const OwnContext context(gpu);
      const Device device = Device::borrow(context.handle());
      CHECK(device != Device("cuda:0"));
      CHECK(device == Device::borrow(context.handle()));
      CHECK(device == Device(device.name()));
      CHECK(std::ranges::count(seen, device) == 0);
      seen.push_back(device);

      StreamHandle handle = nullptr;
      {
        const ContextScope scope(Context{gpu.driver, {}, 0, context.handle()});
        succeeds(gpu.driver.cuStreamCreate(&handle, kStreamNonBlocking));
      }
      const Stream stream = Stream::borrow(handle, device);
      CHECK(stream.handle() == handle);
      const Tensor value = gpu.number(40).to(device);
      device.synchronize();
      Caller::launch(Access::of(stream), *Access::of(device).load(gpu.binary, "slow_add"),
                     {value.data(), value.data(), 0, 2});
      stream.synchronize();
      CHECK(gpu.value_at(value.to(Device("cuda:0")).data()) == 42);
      CHECK(gpu.current_context() == nullptr);
      device.synchronize();
    }
  });
}

TEST_CASE("a copy between GPUs is in order on both, and its source is not reused under it") {
  with_gpu([](const Caller& gpu) {
    const OwnContext context(gpu);
    const bool has_two = runtime::discover_cuda().count > 1;
    const Device here = Access::wrap(gpu.device);
    const Device there = has_two ? Device("cuda:1") : Device::borrow(context.handle());
    const Stream stream(there);
    const auto kernel = gpu.load();
    const auto their_kernel = Access::of(there).load(gpu.binary, "slow_add");
    const Tensor arrived = gpu.number(-1).to(there);
    there.synchronize();

    std::optional<Tensor> source = gpu.number(1);
    Caller::launch(gpu.device.default_stream(), *kernel,
                   {source->data(), source->data(), kLongTime, 1});
    Caller::launch(Access::of(stream), *their_kernel,
                   {arrived.data(), arrived.data(), 2 * kLongTime, 0});
    arrived.copy_from(stream, *source);
    source.reset();
    const Tensor intruder = runtime::allocate_tensor({}, i32, gpu.device.default_stream());
    Caller::launch(gpu.device.default_stream(), *kernel, {intruder.data(), intruder.data(), 0, 50});
    here.synchronize();
    stream.synchronize();
    CHECK(to_string(arrived) == "2");
    CHECK(double_counts().value_or(DoubleCounts{.peers_enabled = 1}).peers_enabled > 0);
    there.synchronize();
    here.synchronize();
  });
}

}  // namespace
}  // namespace kiln::cuda
