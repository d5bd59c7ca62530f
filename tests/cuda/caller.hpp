// The tests' one kernel, and a program that uses the GPU beside Kiln.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "base/library.hpp"
#include "runtime/access.hpp"
#include "runtime/cuda/backend.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/registry.hpp"
#include "tests/cuda/caller_api.hpp"
#include "tests/cuda/compile.hpp"
#include "tests/support/failures.hpp"

namespace kiln::cuda {

using runtime::Access;
using test::check_fails;
using StreamPointer = std::shared_ptr<runtime::Stream>;

inline constexpr const char* kSlowAdd = R"(
extern "C" __global__ void slow_add(int* out, const int* in, long long cycles, int addend) {
  const long long start = clock64();
  while (clock64() - start < cycles) {}
  asm volatile("" ::: "memory");
  out[threadIdx.x] = in[threadIdx.x] + addend;
}
)";

/// Tens of milliseconds, in which the host gets well ahead.
inline constexpr long long kLongTime = 100'000'000;

inline void succeeds(Result result) {
  REQUIRE(static_cast<int>(result) == 0);
}

inline CallerApi load_caller_api() {
  CallerApi api;
  const Library library = Library::open("the driver", std::array<std::string, 1>{"libcuda.so.1"});
#define KILN_BIND(symbol, type) library.bind(api.symbol, #symbol);
  KILN_CUDA_CALLER_ENTRY_POINTS(KILN_BIND)
#undef KILN_BIND
  return api;
}

/// Nothing, over the real driver.
inline std::optional<DoubleCounts> double_counts() {
  const Library library = Library::open("the driver", std::array<std::string, 1>{"libcuda.so.1"});
  const auto fill = library.find<void(DoubleCounts*)>("cuda_double_counts");
  if (fill == nullptr) {
    return std::nullopt;
  }
  DoubleCounts counts;
  fill(&counts);
  return counts;
}

/// A program that uses the GPU through the driver and through Kiln.
struct Caller {
  Caller() { succeeds(driver.cuDevicePrimaryCtxRetain(&primary.handle, 0)); }

  /// A stream of the caller's own.
  StreamHandle create_stream() const {
    const ContextScope scope(primary);
    StreamHandle handle = nullptr;
    succeeds(driver.cuStreamCreate(&handle, kStreamNonBlocking));
    return handle;
  }

  ContextHandle current_context() const {
    ContextHandle context = nullptr;
    succeeds(driver.cuCtxGetCurrent(&context));
    return context;
  }

  Tensor number(int value) const {
    return Tensor::from_bytes(std::as_bytes(std::span(&value, 1)), {}, i32, Access::wrap(device));
  }

  int value_at(const void* address) const {
    device.synchronize();
    int value = 0;
    device.default_stream()->copy_to_host(&value, address, sizeof value);
    return value;
  }

  std::shared_ptr<runtime::Kernel> load() const { return device.load(binary, "slow_add"); }

  static void launch(const StreamPointer& stream, const runtime::Kernel& kernel,
                     const SlowAdd& arguments, const runtime::LaunchShape& shape = {}) {
    const std::size_t bytes = offsetof(SlowAdd, addend) + sizeof arguments.addend;
    stream->launch(kernel, shape, std::as_bytes(std::span(&arguments, 1)).first(bytes));
  }

  /// Whether a kernel that is loaded and launched now gives the right answer.
  bool can_add(const StreamPointer& stream, const runtime::LaunchShape& shape = {}) const {
    const Tensor value = number(40);
    launch(stream, *load(), {value.data(), value.data(), 0, 2}, shape);
    return value_at(value.data()) == 42;
  }

  const Driver& driver = Driver::get();
  CallerApi api = load_caller_api();
  runtime::Device& device = runtime::device_named("cuda:0");
  Context primary = {driver};
  runtime::Binary binary = test::compile(kSlowAdd, device.target().name);
};

template <class Body>
void with_gpu(const Body& body) {
  if (const runtime::Discovery found = runtime::discover_cuda(); found.count == 0) {
    MESSAGE("skipped: it needs a GPU, and ", found.why_none);
  } else if (test::have_nvrtc()) {
    Caller caller;
    body(caller);
  }
}

}  // namespace kiln::cuda
