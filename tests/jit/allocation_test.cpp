// A warm call allocates nothing.
#include "kiln/kiln.h"
#include "tests/jit/helpers.hpp"
#include "tests/support/allocations/count.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

template <class Action>
std::int64_t allocations_when_warm(const Action& action) {
  action();
  return allocations_of([&] {
    for (int i = 0; i < 10; ++i) {
      action();
    }
  });
}

bool can_count_or_skip() {
  if (device_under_test().name().starts_with("emu:")) {
    skip("the emulator allocates as it runs a kernel");
    return false;
  }
  if (is_gpu_sanitized()) {
    skip("compute-sanitizer allocates as it runs a kernel");
    return false;
  }
  return true;
}

}  // namespace

TEST_CASE("a warm call allocates nothing") {
  if (!can_count_or_skip()) {
    return;
  }
  // With a named size, a number, and a temporary between two kernels.
  const Function function =
      Function::parse("def f(x: f32[N, 64], by: f32): return x * by + 1", "", {.fuse = false});
  const Tensor x = whole_numbers({100, 64});
  const Tensor strided = x.as_strided({100, 64}, {1, 100});
  const Tensor y = poisoned({100, 64});
  const Stream stream = x.device().default_stream();
  const Plan plan = function.prepare(x, 1);

  CHECK(allocations_when_warm([&] { function.call({x, 2}); }) > 0);
  CHECK(allocations_when_warm([&] { function.run(stream, {x, 2.5}, {y}); }) == 0);
  CHECK(allocations_when_warm([&] { plan.run(stream, {strided, 2}, {y}); }) == 0);
  CHECK(allocations_when_warm([&] { plan.run(stream, {x, 3}, {y}); }) == 0);
  CHECK(values_of(y) == each([](double v) { return v * 3 + 1; }, x));
}

TEST_CASE("a warm call through the C API allocates nothing") {
  if (!can_count_or_skip()) {
    return;
  }
  const std::string device(device_under_test().name());
  const Tensor x = tensor_of({1, 2});
  x.device().synchronize();
  const std::int64_t size = 2;
  kiln_function* function = nullptr;
  kiln_stream* stream = nullptr;
  kiln_tensor* tensor = nullptr;
  REQUIRE(kiln_function_parse("def f(x: f32[N]): return x + 1", nullptr, nullptr, &function) == 0);
  REQUIRE(kiln_stream_create(device.c_str(), &stream) == 0);
  REQUIRE(kiln_tensor_borrow(device.c_str(), x.data(), KILN_F32, 1, &size, nullptr, &tensor) == 0);
  const kiln_argument argument = {.tensor = tensor};
  CHECK(allocations_when_warm(
            [&] { kiln_function_run(function, stream, &argument, 1, &tensor, 1); }) == 0);
  CHECK(kiln_stream_synchronize(stream) == 0);
  CHECK(values_of(x) == Numbers{12, 13});
  kiln_tensor_destroy(tensor);
  kiln_stream_destroy(stream);
  kiln_function_destroy(function);
}

}  // namespace kiln::test
