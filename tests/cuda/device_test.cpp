// These run on a real GPU where there is one, and everywhere over the double in double/.
#include <array>
#include <bit>
#include <chrono>
#include <thread>

#include "jit/profile/ceiling.hpp"
#include "jit/profile/watch.hpp"
#include "runtime/kernel_resources.hpp"
#include "tests/cuda/caller.hpp"
#include "tests/support/environment.hpp"

namespace kiln::cuda {
namespace {

TEST_CASE("kernels run on each kind of stream") {
  with_gpu([](const Caller& gpu) {
    for (void* handle :
         {static_cast<void*>(nullptr), std::bit_cast<void*>(kStreamLegacy),
          std::bit_cast<void*>(kStreamPerThread), static_cast<void*>(gpu.create_stream())}) {
      const StreamPointer stream = gpu.device.borrow_stream(handle);
      CHECK(stream.get() == gpu.device.borrow_stream(handle).get());
      CHECK(gpu.can_add(stream));
    }
    CHECK(gpu.can_add(gpu.device.create_stream(), {.dynamic_shared_bytes = 60 << 10}));
  });
}

TEST_CASE("a new thread or another context works, and the current context is unchanged") {
  with_gpu([](const Caller& gpu) {
    std::jthread([&] {
      CHECK(gpu.can_add(gpu.device.create_stream()));
      CHECK(gpu.current_context() == nullptr);
    }).join();
    ContextHandle second = nullptr;
    succeeds(gpu.api.cuCtxCreate_v2(&second, 0, 0));
    CHECK(gpu.can_add(gpu.device.default_stream()));
    CHECK(gpu.current_context() == second);
    succeeds(gpu.api.cuCtxDestroy_v2(second));
  });
}

TEST_CASE("a stream reuses at once what only it was using") {
  with_gpu([](const Caller& gpu) {
    const StreamPointer stream = gpu.device.create_stream();
    const auto kernel = gpu.load();
    auto buffer = gpu.device.allocate(1 << 20, stream);
    void* address = buffer->address();
    Caller::launch(stream, *kernel, {address, address, kLongTime, 1});
    buffer.reset();
    CHECK(gpu.device.allocate(1 << 20, stream)->address() == address);
  });
}

TEST_CASE("memory released with work in flight is not handed to another stream") {
  with_gpu([](const Caller& gpu) {
    const auto kernel = gpu.load();
    const Tensor zero = gpu.number(0);
    const std::array streams = {gpu.device.default_stream(), gpu.device.create_stream(),
                                gpu.device.borrow_stream(gpu.create_stream())};
    for (std::size_t trial = 0; trial < 2 * streams.size(); ++trial) {
      const StreamPointer& slow = streams[trial % streams.size()];
      const StreamPointer& quick = streams[(trial + 1) % streams.size()];
      const auto allocate = [&] {
        return trial < streams.size() ? gpu.device.allocate(4096, quick)
                                      : gpu.device.allocate_for_any_stream(4096);
      };
      auto buffer = allocate();
      Caller::launch(slow, *kernel, {buffer->address(), zero.data(), kLongTime, 1});
      buffer.reset();
      buffer = allocate();
      Caller::launch(quick, *kernel, {buffer->address(), zero.data(), 0, 2});
      quick->synchronize();
      CHECK(gpu.value_at(buffer->address()) == 2);
    }
  });
}

TEST_CASE("a borrowed stream may be destroyed before the memory that it used") {
  with_gpu([](const Caller& gpu) {
    const ContextScope scope(gpu.primary);
    StreamHandle handle = gpu.create_stream();
    auto buffer = gpu.device.allocate(4, gpu.device.borrow_stream(handle));
    Caller::launch(gpu.device.borrow_stream(handle), *gpu.load(),
                   {buffer->address(), buffer->address(), 0, 1});
    succeeds(gpu.driver.cuStreamSynchronize(handle));
    succeeds(gpu.api.cuStreamDestroy_v2(handle));
    buffer.reset();
    CHECK(gpu.can_add(gpu.device.default_stream()));
  });
}

TEST_CASE("kernels may be released with work in flight") {
  with_gpu([](const Caller& gpu) {
    const StreamPointer stream = gpu.device.create_stream();
    const Tensor sum = gpu.number(0);
    for (int turn = 0; turn < 100; ++turn) {
      Caller::launch(stream, *gpu.load(), {sum.data(), sum.data(), turn == 0 ? kLongTime : 0, 1});
    }
    CHECK(gpu.value_at(sum.data()) == 100);
  });
}

TEST_CASE("an event orders one stream after another, and a kernel can report a fault") {
  with_gpu([](const Caller& gpu) {
    const auto kernel = gpu.load();
    const Tensor value = gpu.number(0);
    const StreamPointer first = gpu.device.create_stream();
    const StreamPointer second = gpu.device.create_stream();
    Caller::launch(
        first, *kernel,
        {value.data(), value.data(), kLongTime, static_cast<int>(FaultCode::gather_index)});
    second->wait(*first->record());
    Caller::launch(second, *kernel, {second->fault_record(), value.data(), 0, 0});
    check_fails(ErrorKind::fault, "gather", [&] { second->synchronize(); });
  });
}

TEST_CASE("kept memory is given up for a large request, and a hopeless one gives figures") {
  with_gpu([](const Caller& gpu) {
    const StreamPointer& stream = gpu.device.default_stream();
    const ContextScope scope(gpu.primary);
    std::size_t free = 0;
    std::size_t total = 0;
    succeeds(gpu.driver.cuMemGetInfo_v2(&free, &total));
    gpu.device.allocate(free / 10, stream).reset();
    const auto most = gpu.device.allocate(free / 20 * 19, stream);
    check_fails(ErrorKind::out_of_memory, "GiB are free",
                [&] { gpu.device.allocate(free / 2, stream); });
    CHECK(gpu.can_add(stream));
  });
}

TEST_CASE("PTX serves a GPU that the cubin does not fit, and a failure gives both versions") {
  with_gpu([](Caller& gpu) {
    gpu.binary = test::compile(kSlowAdd, "sm_75");
    CHECK(gpu.can_add(gpu.device.default_stream()));
    gpu.binary.code.clear();
    std::string& ptx = gpu.binary.portable;
    ptx.replace(ptx.find(".version "), 9, ".version 9");
    check_fails(
        ErrorKind::device,
        "supports CUDA " + gpu.driver.version() + ", and the toolkit that compiled the kernel is 1",
        [&] { gpu.load(); });
  });
}

TEST_CASE("a cubin loads though its toolkit, and so its PTX, is newer than the driver") {
  with_gpu([](Caller& gpu) {
    std::string& ptx = gpu.binary.portable;
    ptx.replace(ptx.find(".version "), 9, ".version 9");
    CHECK(gpu.can_add(gpu.device.default_stream()));
  });
}

TEST_CASE("a profile has a card's ceiling, and leaves a captured launch out of harm's way") {
  with_gpu([](const Caller& gpu) {
    const ContextScope scope(gpu.primary);
    const Tensor sum = gpu.number(0);
    const auto kernel = with_resources(gpu.load(), gpu.binary, "slow_add");
    const SlowAdd arguments = {sum.data(), sum.data(), 0, 1};
    const auto block = std::as_bytes(std::span(&arguments, 1))
                           .first(offsetof(SlowAdd, addend) + sizeof arguments.addend);
    const std::string name = "add";
    StreamHandle handle = gpu.create_stream();
    const StreamPointer stream = gpu.device.borrow_stream(handle);
    Profiler profiler;
    profiling::WatchedCall(name).launch({*stream, *kernel, {}, block}, {});
    succeeds(gpu.api.cuStreamBeginCapture_v2(handle, CaptureMode::global));
    profiling::WatchedCall(name).launch({*stream, *kernel, {}, block}, {});
    const Profile profile = profiler.stop();
    GraphHandle graph = nullptr;
    succeeds(gpu.api.cuStreamEndCapture(handle, &graph));
    succeeds(gpu.driver.cuGraphDestroy(graph));

    CHECK(gpu.value_at(sum.data()) == 1);
    CHECK(profile.omitted == 1);
    REQUIRE(profile.launches.size() == 1);
    CHECK(profile.launches[0].registers > 0);
    CHECK(profile.launches[0].ceiling.bytes_per_second > 1e10);
    // The double has an A100's clocks, for which NVIDIA states 312 TFLOPS.
    if (gpu.device.target().generation == 80 && gpu.device.target().processors == 108) {
      CHECK(profiling::ceiling_of(gpu.device, bf16).operations_per_second ==
            doctest::Approx(312e12).epsilon(0.01));
    }
  });
}

/// Gives `stream` three launches that add 111 to `sum`, and holds on to nothing that they use.
std::weak_ptr<runtime::Kernel> add_through_temporaries(const Caller& gpu,
                                                       const StreamPointer& stream, void* sum) {
  const auto kernel =
      gpu.device.load(test::compile(kSlowAdd, gpu.device.target().name), "slow_add");
  const auto result = gpu.device.allocate(4, stream);
  void* temporary = stream->lock_workspace(4);
  Caller::launch(stream, *kernel, {temporary, sum, 0, 1});
  Caller::launch(stream, *kernel, {result->address(), temporary, 0, 10});
  stream->unlock_workspace();
  stream->lock_workspace(1 << 16);
  Caller::launch(stream, *kernel, {sum, result->address(), 0, 100});
  stream->unlock_workspace();
  return kernel;
}

/// The driver destroys what a graph owned in its own time.
bool expires_soon(const Caller& gpu, const std::weak_ptr<runtime::Kernel>& kernel) {
  for (int wait = 0; wait < 1000 && !kernel.expired(); ++wait) {
    gpu.device.synchronize();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return kernel.expired();
}

TEST_CASE("a first call can be captured, and its graph owns what it needs") {
  with_gpu([](const Caller& gpu) {
    const ContextScope scope(gpu.primary);
    const Tensor sum = gpu.number(0);
    StreamHandle handle = gpu.create_stream();
    succeeds(gpu.api.cuStreamBeginCapture_v2(handle, CaptureMode::global));
    const StreamPointer stream = gpu.device.borrow_stream(handle);
    const std::weak_ptr<runtime::Kernel> kernel = add_through_temporaries(gpu, stream, sum.data());
    CHECK(Tensor::empty({777'777}, u8, sum.device()).data() != nullptr);
    check_fails(ErrorKind::argument, "capturing", [&] { stream->synchronize(); });
    GraphHandle graph = nullptr;
    succeeds(gpu.api.cuStreamEndCapture(handle, &graph));

    std::size_t nodes = 0;
    succeeds(gpu.api.cuGraphGetNodes(graph, nullptr, &nodes));
    CHECK(nodes == 3);
    GraphExecHandle replay = nullptr;
    succeeds(gpu.driver.cuGraphInstantiateWithFlags(&replay, graph, 0));
    succeeds(gpu.driver.cuGraphDestroy(graph));
    CHECK(gpu.value_at(sum.data()) == 0);

    // These would take over the graph's temporaries if it did not hold them.
    const std::array bystanders = {gpu.number(-1), gpu.number(-1), gpu.number(-1)};
    succeeds(gpu.driver.cuGraphLaunch(replay, handle));
    succeeds(gpu.driver.cuGraphLaunch(replay, handle));
    CHECK(gpu.value_at(sum.data()) == 222);
    for (const Tensor& bystander : bystanders) {
      CHECK(gpu.value_at(bystander.data()) == -1);
    }
    CHECK_FALSE(kernel.expired());
    succeeds(gpu.driver.cuGraphExecDestroy(replay));
    CHECK(expires_soon(gpu, kernel));

    CHECK(add_through_temporaries(gpu, stream, sum.data()).expired());
    CHECK(gpu.value_at(sum.data()) == 333);
  });
}

/// Runs `work(stream)` while a stream that was made with `flags` captures, and checks that the
/// capture survives.
template <class Work>
void inside_capture(const Caller& gpu, unsigned flags, const Work& work) {
  const ContextScope scope(gpu.primary);
  StreamHandle handle = nullptr;
  succeeds(gpu.driver.cuStreamCreate(&handle, flags));
  succeeds(gpu.api.cuStreamBeginCapture_v2(handle, CaptureMode::global));
  work(gpu.device.borrow_stream(handle));
  GraphHandle graph = nullptr;
  succeeds(gpu.api.cuStreamEndCapture(handle, &graph));
  succeeds(gpu.driver.cuGraphDestroy(graph));
  succeeds(gpu.api.cuStreamDestroy_v2(handle));
}

TEST_CASE("what would spoil the caller's capture is refused before the driver sees it") {
  with_gpu([](const Caller& gpu) {
    inside_capture(gpu, 0, [&](const StreamPointer& stream) {
      const auto event = stream->record();
      check_fails(ErrorKind::argument, "recorded while capturing", [&] { event->is_done(); });
      check_fails(ErrorKind::argument, "recorded while capturing", [&] { event->synchronize(); });
      check_fails(ErrorKind::argument, "blocking stream is capturing", [&] { gpu.number(1); });
      check_fails(ErrorKind::argument, "blocking stream is capturing",
                  [&] { gpu.device.default_stream()->synchronize(); });
    });
  });
}

TEST_CASE("old kernels and memory may go back to the driver during the caller's capture") {
  if (test::is_gpu_sanitized()) {
    return test::skip("under compute-sanitizer, these calls invalidate a capture");
  }
  with_gpu([](const Caller& gpu) {
    const StreamPointer other = gpu.device.create_stream();
    inside_capture(gpu, kStreamNonBlocking, [&](const StreamPointer& /*stream*/) {
      for (int turn = 0; turn < 70; ++turn) {
        gpu.load();
      }
      gpu.device.allocate_as(MemoryKind::shared, 4).reset();
      other->synchronize();
    });
  });
}

// The driver's documentation promises neither wait outright, and Kiln relies on both.
TEST_CASE("the driver finishes the work in flight before it frees memory or unloads a kernel") {
  with_gpu([](const Caller& gpu) {
    const StreamPointer slow = gpu.device.create_stream();
    const StreamPointer idle = gpu.device.create_stream();
    const Tensor sum = gpu.number(0);
    // Memory of this kind is freed at the first chance.
    auto buffer = gpu.device.allocate_as(MemoryKind::shared, 4);
    auto kernel = gpu.load();
    gpu.device.synchronize();
    Caller::launch(slow, *kernel, {buffer->address(), sum.data(), kLongTime, 1});
    buffer.reset();
    const auto written = slow->record();
    idle->synchronize();
    CHECK(written->is_done());

    std::vector<std::shared_ptr<runtime::Kernel>> others(64);
    std::ranges::generate(others, [&] { return gpu.load(); });
    Caller::launch(slow, *kernel, {sum.data(), sum.data(), 4 * kLongTime, 1});
    const auto added = slow->record();
    kernel.reset();
    others.clear();
    gpu.load();
    CHECK(added->is_done());
    CHECK(gpu.value_at(sum.data()) == 1);
  });
}

TEST_CASE("statics may outlive main with work in flight") {
  with_gpu([](const Caller& gpu) {
    // The check is the process's exit status.
    static const Tensor value = gpu.number(0);
    static const auto kernel = gpu.load();
    static const StreamPointer stream = gpu.device.create_stream();
    Caller::launch(stream, *kernel, {value.data(), value.data(), kLongTime, 1});
    static const auto event = stream->record();
    CHECK(event != nullptr);
  });
}

}  // namespace
}  // namespace kiln::cuda
