// The checked mode of custom kernels.
#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <thread>

#include "kiln/kernel.hpp"
#include "runtime/access.hpp"
#include "tests/support/compilers.hpp"
#include "tests/support/device.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/kernel_parameters.hpp"

namespace kiln::test {
namespace {

// One kernel, so that it is compiled once. Thread 37 of block 2 does what `action` names.
constexpr std::string_view kStrayingSource = R"(using namespace kiln;
__global__ void stray(int action, i64 n, Span<float> x, View<const int, 2> v, Span<i64> out);
__device__ float fetch(Span<float> x, i64 i) { return x[i]; }
__global__ void __launch_bounds__(64) stray(int action, i64 n, Span<float> x, View<const int, 2> v,
                                            Span<i64> out) {
  if (blockIdx.x == 2 && threadIdx.x == 37) {
    Checked<int> number = 2147483000;
    if (action == 0) out[0] = fetch(x, n);
    if (action == 1) x[n] = 5;
    if (action == 2) out[0] = v(1, n);
    if (action == 3) out[0] = x.subspan(2, n).size();
    if (action == 4) KILN_ASSERT(n < 10 && action != 5);
    if (action == 5) out[0] = (number + n).value();
    if (action == 6) out[0] = (Checked<i64>(n) * n).value();
    if (action == 7) out[0] = (7 / Checked<i8>(n)).value();
    if (action == 8) for (i64 i = 0; i < n; ++i) number++;
    if (action == 9) KILN_PRINTF("%d %lld %5.2f %s %x%c", -3, n, x[0], "some text", 255u, '\n');
    if (action == 10) KILN_PRINTF("%d and %d\n", action);
  }
  if (action == 11) KILN_PRINTF("thread %d\n", (int)thread_index());
  __syncthreads();
  if (thread_index() == 0) out[1] += 1;
}
)";

struct StrayingKernel {
  explicit StrayingKernel(const Checks& checks)
      : kernel(
            Kernel::parse(kStrayingSource, "stray", {.file_name = "stray.cu", .checks = checks})) {}

  /// Gives `out[0]`.
  std::int64_t run(int action, std::int64_t n, std::int64_t blocks = 3) const {
    kernel.launch(Grid::dynamic(blocks, 64), {action, n, x.tensor(), v.tensor(), out});
    device_under_test().synchronize();
    return download(out).get(0).to_integer();
  }

  Kernel kernel;
  GuardedTensor x{filled(f32, {10}, 1.5), Arrangement::dense};
  GuardedTensor v{filled(i32, {3, 4}, 8), Arrangement::column_major};
  Tensor out = upload(filled(i64, {2}, 0));
};

TEST_CASE("a checked custom kernel's faults name the line and the thread, and harm nothing") {
  const StrayingKernel stray(Checks::all());
  int launches = 0;
  const auto check_fault = [&](int action, std::int64_t fits, std::int64_t result,
                               std::int64_t strays, int line, const std::string& what) {
    CHECK(stray.run(action, fits) == result);
    check_fails(ErrorKind::fault,
                fmt::format("stray.cu:{}: kernel stray, block 2, thread 37: {}", line, what),
                [&] { stray.run(action, strays); });
    launches += 2;
  };
  check_fault(0, 9, 1, 10, 3, "a Span: index 10 is out of range for an extent of 10");
  CHECK(download(stray.out).get(0).to_integer() == 0);
  check_fault(1, 9, 0, 10, 9, "a Span: index 10 is out of range");
  check_fault(1, 9, 0, -1, 9, "a Span: index -1 is out of range");
  check_fault(1, 9, 0, std::int64_t{1} << 40, 9, "a Span: index 1099511627776 is out of range");
  CHECK(stray.x.guards_are_intact());
  check_fault(2, 3, 8, 4, 10, "axis 1 of a View: index 4 is out of range for an extent of 4");
  check_fault(3, 8, 8, 9, 11, "the end of a subspan: index 8 is out of range for an extent of 8");
  check_fault(4, 9, 0, 10, 12, "assertion failed: n < 10 && action != 5");
  check_fault(8, 647, 0, 648, 16, "add overflows: 2147483648 wraps to -2147483648");
  check_fault(5, 647, 2147483647, 648, 13, "add overflows: 2147483648 wraps to -2147483648");
  check_fault(6, 3037000499, 9223372030926249001, 3037000500, 14, "multiply overflows: about");
  check_fault(7, -1, -7, 0, 15, "divide: 7 is divided by zero");
  check_fault(7, -128, 0, 128, 15, "a conversion overflows: 128 wraps to -128");
  // Each launch ran to its end, past a barrier.
  CHECK(download(stray.out).get(1).to_integer() == launches);

  CHECK(written_to(stdout, [&] { stray.run(9, 1 << 30); }) == "-3 1073741824  1.50 some text ff\n");
  CHECK(written_to(stdout, [&] {
          stray.run(10, 0);
        }).starts_with("[KILN_PRINTF: argument not found"));
  const std::string flood = written_to(stdout, [&] { stray.run(11, 0, 20); });
  const auto shown = std::ranges::count(flood, '\n') - 1;
  CHECK(shown > 500);
  CHECK(flood.ends_with(fmt::format("there was no room for {} more messages]\n", 20 * 64 - shown)));
  CHECK(std::ranges::count(written_to(stdout, [&] { stray.run(11, 0, 1); }), '\n') == 64);
}

TEST_CASE("of the threads that wait for a stream, just one is told of its fault") {
  const Stream stream = device_under_test().default_stream();
  constexpr int kRounds = 200;
  std::atomic<int> told = 0;
  const auto plant = [&]() noexcept {
    FaultRecord& record = *runtime::Access::of(stream)->fault_record();
    record.code = FaultCode::assertion;
  };
  std::barrier start(2, plant);
  const auto wait_each_round = [&] {
    for (int round = 0; round < kRounds; ++round) {
      start.arrive_and_wait();
      try {
        stream.synchronize();
      } catch (const Error&) {
        ++told;
      }
    }
  };
  std::thread other(wait_each_round);
  wait_each_round();
  other.join();
  CHECK(told == kRounds);
}

TEST_SUITE("large") {
  TEST_CASE("a custom kernel has only the checks that it asks for") {
    for (const Checks& checks : {Checks{}, Checks{.bounds = true}}) {
      const StrayingKernel stray(checks);
      CHECK(stray.run(5, 648) == -2147483648);
      CHECK(stray.run(7, 0) == 0);
      CHECK(written_to(stdout, [&] { stray.run(4, 10); }).empty());
      CHECK(written_to(stdout, [&] { stray.run(9, 0); }).empty());
      CHECK(parameters_of(stray.kernel, device_under_test().target()).size() == 5);
    }
  }

  TEST_CASE("kernels that templates and macros write are checked, or refused") {
    constexpr std::string_view kSource = R"(#include <cassert>
#define WHOLE(name, limit) template <class T> __global__ void name(void) { assert(threadIdx.y < limit); }
#define HEAD(name) __global__ void name(int n)
WHOLE(whole, 3)
HEAD(split) {}
)";
    const KernelOptions options = {.checks = Checks::all()};
    const Stream stream = device_under_test().default_stream();
    Kernel::parse(kSource, "whole<int>", options).launch(stream, Grid(1, {1, 4}), {});
    check_fails(ErrorKind::fault,
                "kernel.cu:4: kernel whole<int>, block 0, thread (0, 3, 0): assertion failed",
                [&] { stream.synchronize(); });
    check_fails(ErrorKind::compile, "kernel split can't be checked",
                [&] { Kernel::parse(kSource, "split", options).prepare(device_under_test()); });
  }
}

TEST_SUITE("no device") {
  TEST_CASE("a checked custom kernel compiles for both vendors") {
    for (const char* target : {"sm_90a", "gfx942"}) {
      if (has_compiler(parse_target(target))) {
        const Kernel kernel = Kernel::parse(kStrayingSource, "stray", {.checks = Checks::all()});
        CHECK(parameters_of(kernel, target).at(2).name == "x");
      }
    }
  }
}

}  // namespace
}  // namespace kiln::test
