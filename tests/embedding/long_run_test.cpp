#include <malloc.h>

#include <fstream>

#include "base/sanitizers.hpp"
#include "tests/embedding/helpers.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

/// What the process holds, in bytes.
struct Holdings {
  std::int64_t heap = 0;
  std::int64_t resident = 0;
  std::int64_t device = 0;

  static Holdings now() {
    device_under_test().synchronize();
    const MemoryUsage usage = memory_usage(device_under_test());
    const struct mallinfo2 heap = mallinfo2();
    std::int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return {static_cast<std::int64_t>(heap.uordblks + heap.hblkhd), pages * sysconf(_SC_PAGESIZE),
            static_cast<std::int64_t>(usage.used + usage.cached)};
  }
};

bool is_sanitized() {
  return kAddressSanitizer || is_gpu_sanitized();
}

/// The slack is far less than a leak of the smallest allocation at each step would come to.
void check_level(const Holdings& before, std::int64_t heap_slack) {
  const Holdings after = Holdings::now();
  CHECK(after.device <= before.device);
  if (is_sanitized()) {
    skip("a sanitizer holds on to host memory of its own");
    return;
  }
  CHECK(after.heap - before.heap < heap_slack);
  CHECK(after.resident - before.resident < 4 << 20);
}

TEST_CASE("memory is level over a million launches") {
  const Stream stream(device_under_test());
  const Function chain = long_sum();
  const Function single = Function::parse("def f(x: i32[N]): return x + 1");
  Tensor x = upload_integers(counting_from(0, 16));
  const Tensor y = upload_integers(counting_from(0, 16));
  const Plan plan = chain.prepare(x, 1);
  int added = 0;
  const auto launch = [&](std::int64_t launches) {
    for (const std::int64_t end = statistics().launches + launches; statistics().launches < end;) {
      for (int turn = 0; turn < 50; ++turn) {
        x = single.call(stream, {x})[0];
        plan.run(stream, {x, turn % 3}, {y});
        x = chain.call(stream, {y, 1 - turn % 3})[0];
        added += 2;
      }
      stream.record().synchronize();
    }
  };
  launch(is_sanitized() ? 1000 : 50'000);
  const Holdings before = Holdings::now();
  launch(is_sanitized() ? 10'000 : 1'000'000);
  check_level(before, 1 << 20);
  CHECK(integers_of(x, stream) == counting_from(added, 16));
}

TEST_CASE("memory is level over 2000 specialisations, and a plan that is held stays valid") {
  // More sizes than are kept, so that each call loads a binary and another is unloaded. Axes of
  // size 1 make a call new without a new binary.
  constexpr int kSizes = 80;
  const Stream stream(device_under_test());
  set_options({.max_kernels = 64, .max_variants = 64});
  const auto successor = jit([](const Expr& x) { return x + 1; });
  const Tensor x = upload_integers(counting_from(0, 1000));
  const Tensor y = upload_integers(counting_from(0, 1000));
  const Plan held = successor.prepare(x);
  const auto specialise = [&](int first, int end) {
    int wrong = 0;
    for (int number = first; number < end; ++number) {
      const std::int64_t size = 2 + number % kSizes;
      const int form = number / kSizes;
      Shape shape(1 + form / 5, 1);
      shape.insert(shape.end(), form % 5, 1);
      shape[form / 5] = size;
      const Tensor result = successor(stream, x.as_strided(shape, Shape(shape.size(), 1)));
      wrong += integers_of(result, stream) == counting_from(1, size) ? 0 : 1;
    }
    CHECK(wrong == 0);
  };
  const std::int64_t variants = statistics().variants;
  specialise(0, 5 * kSizes);
  const Holdings before = Holdings::now();
  specialise(5 * kSizes, 2000);
  check_level(before, 1 << 20);
  CHECK(statistics().variants == variants + 2000);
  held.run(stream, {x}, {y});
  CHECK(integers_of(y, stream) == counting_from(1, 1000));
  CHECK(statistics().variants == variants + 2000);
  reset_options();
}

}  // namespace
}  // namespace kiln::test
