// Kiln inside a CUDA program: on the caller's stream, memory and graph.
#include "base/library.hpp"
#include "kiln/custom_op.hpp"
#include "kiln/kernel.hpp"
#include "runtime/cuda/driver.hpp"
#include "tests/jit/helpers.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

using cuda::GraphHandle;
using cuda::Result;
using cuda::StreamHandle;

constexpr std::int64_t kSize = 1 << 20;

// Calls a function of the driver that Kiln itself has no use for.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static const Library library =
      Library::open("the CUDA driver", std::vector<std::string>{"libcuda.so.1"});
  cuda::Driver::get().check(library.get<Result(Arguments...)>(name)(arguments...), name);
}

// The host program: it has the primary context current, and a stream and memory of its own.
class Host {
 public:
  Host() {
    int device = 0;
    cuda::ContextHandle context = nullptr;
    call_driver("cuDeviceGet", &device, 0);
    call_driver("cuDevicePrimaryCtxRetain", &context, device);
    call_driver("cuCtxPushCurrent_v2", context);
    call_driver("cuStreamCreate", &stream, cuda::kStreamNonBlocking);
    call_driver("cuMemAlloc_v2", &memory, std::size_t{kSize * sizeof(float)});
  }

  // The stream is left, as Kiln may yet ask whether its work is done.
  void finish() const {
    cuda::ContextHandle context = nullptr;
    call_driver("cuMemFree_v2", memory);
    call_driver("cuCtxPopCurrent_v2", &context);
  }

  void fill(float value) const {
    call_driver("cuMemsetD32Async", memory, std::bit_cast<unsigned>(value), std::size_t{kSize},
                stream);
  }

  template <class Work>
  void* capture(const Work& work) const {
    GraphHandle graph = nullptr;
    void* replay = nullptr;
    call_driver("cuStreamBeginCapture_v2", stream, cuda::CaptureMode::global);
    work();
    call_driver("cuStreamEndCapture", stream, &graph);
    call_driver("cuGraphInstantiateWithFlags", &replay, graph, 0ULL);
    call_driver("cuGraphDestroy", graph);
    return replay;
  }

  StreamHandle stream = nullptr;
  void* memory = nullptr;
};

}  // namespace

TEST_CASE("a program with temporaries runs on the caller's stream, and in the caller's graph") {
  const Device& device = device_under_test();
  if (device.name() != "cuda:0") {
    return skip("running on the caller's stream and graph needs a GPU, and KILN_DEVICE=cuda:0");
  }
  const Host host;
  const Stream stream = Stream::borrow(host.stream, device);
  const Tensor x = Tensor::borrow(host.memory, {kSize}, f32, device);
  const Tensor y = poisoned({kSize});
  const Tensor z = poisoned({kSize});
  device.synchronize();
  const auto add_total = [](float by) {
    return jit([by](const Expr& v) { return v + sum(v) * by; });
  };
  const auto is_all = [&](const Tensor& tensor, double value) {
    call_driver("cuStreamSynchronize", host.stream);
    return values_of(tensor) == Numbers(kSize, value);
  };

  host.fill(1);
  // Several launches, so that the total goes through a temporary.
  CHECK(counted([&] { add_total(1).prepare(x).run(stream, {x}, {y}); }).launches > 1);
  CHECK(is_all(y, 1 + kSize));

  // One function is compiled during the capture, and both are gone before the replays.
  void* replay = host.capture([&] {
    add_total(1).run(stream, {x}, {y});
    add_total(2).run(stream, {x}, {z});
  });
  for (const int value : {2, 3}) {
    add_total(3).run(stream, {x}, {y});
    host.fill(static_cast<float>(value));
    call_driver("cuGraphLaunch", replay, host.stream);
    CHECK(is_all(y, value * (1 + kSize)));
    CHECK(is_all(z, value * (1 + 2 * kSize)));
  }
  call_driver("cuGraphExecDestroy", replay);
  host.finish();
}

TEST_CASE("a user's kernel runs in the caller's graph, alone and as a step of a program") {
  const Device& device = device_under_test();
  if (device.name() != "cuda:0") {
    return skip("running in the caller's graph needs a GPU, and KILN_DEVICE=cuda:0");
  }
  const Host host;
  const Stream stream = Stream::borrow(host.stream, device);
  const Tensor x = Tensor::borrow(host.memory, {kSize}, f32, device);
  const Tensor y = poisoned({kSize});
  const Tensor z = poisoned({kSize});
  device.synchronize();

  // All is compiled during the capture, and is gone before the replays.
  void* replay = host.capture([&] {
    const Kernel triple = Kernel::parse(R"(
__global__ void triple(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i] * 3;
})");
    jit([&](const Expr& v) {
      const std::vector<Expr> results = custom_call(triple, {{kSize / 256}, {256}},
                                                    {v + 1, CallArgument::output(f32, v.shape())});
      return results[0] + v;
    }).run(stream, {x}, {y});
    triple.launch(stream, Grid::dynamic(kSize / 256, 256), {y, z});
  });
  for (const int value : {2, 3}) {
    host.fill(static_cast<float>(value));
    call_driver("cuGraphLaunch", replay, host.stream);
    call_driver("cuStreamSynchronize", host.stream);
    CHECK(values_of(y) == Numbers(kSize, 4 * value + 3));
    CHECK(values_of(z) == Numbers(kSize, 12 * value + 9));
  }
  call_driver("cuGraphExecDestroy", replay);
  host.finish();
}

}  // namespace kiln::test
