#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "bench/overheads/overheads.hpp"
#include "jit/from_graph.hpp"
#include "jit/kernel_cache.hpp"
#include "ops/program_text.hpp"
#include "runtime/access.hpp"
#include "runtime/cuda/kernel.hpp"

namespace kiln::bench {
namespace {

constexpr std::string_view kFixed = "def f(a: f32[1024], b: f32[1024]): return a + b";
constexpr std::string_view kNamed = "def f(a: f32[N], b: f32[N]): return a + b";

// Few enough launches that a GPU's queue never fills, so only the host is timed.
constexpr int kBatch = 200;
constexpr int kRounds = 201;

struct Contender {
  const char* name;
  std::function<void()> launch;
  std::vector<double> microseconds;
};

// Makes the device's context current, as it is in a CUDA program, and gives a stream of it.
cuda::StreamHandle create_cuda_stream(const Device& device) {
  const cuda::Driver& driver = cuda::Driver::get();
  int handle = 0;
  cuda::ContextHandle context = nullptr;
  cuda::StreamHandle stream = nullptr;
  const int ordinal = std::stoi(device.name().substr(device.name().find(':') + 1));
  driver.check(driver.cuDeviceGet(&handle, ordinal), "find the device");
  driver.check(driver.cuDevicePrimaryCtxRetain(&context, handle), "get the context");
  driver.check(driver.cuCtxPushCurrent_v2(context), "make the context current");
  driver.check(driver.cuStreamCreate(&stream, cuda::kStreamNonBlocking), "create a stream");
  return stream;
}

// The floor: the very kernel that Kiln launches, with its argument block made beforehand.
std::function<void()> bare_cuda_launch(cuda::StreamHandle stream,
                                       const std::array<Tensor, 2>& inputs, const Tensor& result) {
  runtime::Device& device = runtime::Access::of(result.device());
  const codegen::Program program =
      detail::lower_dense(ops::parse_program(kFixed, "<text>"), {}, device.target());
  const plan::Launch& launch = program.plan.launches.at(0);
  std::vector<std::byte> block(launch.argument_bytes);
  for (const plan::Parameter& parameter : launch.parameters) {
    std::int64_t value = parameter.formula.evaluate({});
    if (parameter.source == plan::Parameter::Source::argument) {
      value = std::bit_cast<std::int64_t>(inputs.at(parameter.number).data());
    } else if (parameter.source == plan::Parameter::Source::result) {
      value = std::bit_cast<std::int64_t>(result.data());
    }
    std::memcpy(&block[parameter.offset], &value, parameter.bytes);
  }
  const auto kernel = std::static_pointer_cast<cuda::CudaKernel>(
      detail::load_kernels(device, program.kernels, false).at(0));
  return [=, &driver = cuda::Driver::get(), blocks = launch.blocks.evaluate({}),
          threads = launch.threads.evaluate({}), bytes = block.size()]() mutable {
    std::array<void*, 5> extra = {std::bit_cast<void*>(cuda::kLaunchBufferPointer), block.data(),
                                  std::bit_cast<void*>(cuda::kLaunchBufferSize), &bytes, nullptr};
    driver.check(driver.cuLaunchKernel(kernel->function(), blocks, 1, 1, threads, 1, 1, 0, stream,
                                       nullptr, extra.data()),
                 "launch a kernel");
  };
}

void race(std::vector<Contender>& contenders, const Stream& stream) {
  for (int round = 0; round < kRounds; ++round) {
    for (Contender& contender : contenders) {
      const double seconds = seconds_of([&] {
        for (int i = 0; i < kBatch; ++i) {
          contender.launch();
        }
      });
      stream.synchronize();
      contender.microseconds.push_back(seconds * 1e6 / kBatch);
    }
  }
}

}  // namespace

void warm_launches(const Device& device) {
  const Tensor a = zero_tensor({1024}, f32, device);
  const Tensor b = zero_tensor({1024}, f32, device);
  const Tensor y = zero_tensor({1024}, f32, device);
  device.synchronize();
  cuda::StreamHandle handle =
      device.name().starts_with("cuda:") ? create_cuda_stream(device) : nullptr;
  const Stream stream = handle != nullptr ? Stream::borrow(handle, device) : Stream(device);
  const Function function = Function::parse(kFixed);
  const Plan fixed = function.prepare(a, b);
  const Plan named = Function::parse(kNamed).prepare(a, b);

  std::vector<Contender> contenders = {
      {"Plan::run", [&] { fixed.run(stream, {a, b}, {y}); }},
      {"Plan::run, named size", [&] { named.run(stream, {a, b}, {y}); }},
      {"Function::run", [&] { function.run(stream, {a, b}, {y}); }},
      {"Function::call", [&] { function.call(stream, {a, b}); }},
      {"eval", [&] { eval(stream, {a + b}); }}};
  if (handle != nullptr) {
    contenders.insert(contenders.begin(), {"cuLaunchKernel", bare_cuda_launch(handle, {a, b}, y)});
  }
  race(contenders, stream);

  fmt::print("Host time of a warm call, adding 1024 floats (µs, and against the first)\n");
  const double first = median(contenders.front().microseconds);
  for (const Contender& contender : contenders) {
    const double time = median(contender.microseconds);
    fmt::print("  {:<24}{:8.3f}{:7.2f}x\n", contender.name, time, time / first);
  }
}

}  // namespace kiln::bench
