// Fork and exit. Each case starts this program again, so that no device has been used yet.
#include <sys/wait.h>

#include <array>
#include <filesystem>
#include <future>
#include <latch>

#include "base/process.hpp"
#include "tests/embedding/helpers.hpp"

namespace kiln::test {
namespace {

/// Runs one of the skipped cases below, which must succeed and print nothing.
void check_in_new_process(const std::string& name) {
  device_under_test();
  const ProcessResult result = run_process(
      std::array<std::string, 4>{std::filesystem::read_symlink("/proc/self/exe"), "--no-skip",
                                 "--minimal", "--test-case=alone: " + name});
  CHECK(result.succeeded);
  CHECK(result.output == "");
}

bool can_compute() {
  const Stream stream(device_under_test());
  const Tensor y = long_sum().call(stream, {upload_integers(counting_from(0, 64)), 5})[0];
  return integers_of(y, stream) == counting_from(5, 64);
}

/// Whether `succeeds()` is true in a child, in time.
template <class Check>
bool holds_in_child(const Check& succeeds) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    std::_Exit(succeeds() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

template <class Action>
bool fails_with(const std::string& words, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
  return false;
}

TEST_CASE("alone: fork" * doctest::skip()) {
  use_temporary_cache();
  CHECK(holds_in_child(can_compute));
  CHECK(can_compute());
  if (device_under_test().name() == "cpu") {
    CHECK(holds_in_child(can_compute));
  } else {
    CHECK(holds_in_child([] { return fails_with("forked after", can_compute); }));
  }

  // Another thread holds the function's lock, in the middle of tracing it.
  std::latch tracing(1);
  std::latch forked(1);
  const auto slow = jit([&](const Expr& x) {
    tracing.count_down();
    forked.wait();
    return x + 1;
  });
  const Tensor x = upload_integers({1});
  std::future<Tensor> y = std::async(std::launch::async, [&] { return slow(x); });
  tracing.wait();
  CHECK(holds_in_child([&] { return fails_with("another thread was inside", [&] { slow(x); }); }));
  forked.count_down();
  CHECK(integers_of(y.get(), x.device().default_stream()) == Integers{2});
}

TEST_CASE("a child works if it was forked before any device call, and never hangs after one") {
  check_in_new_process("fork");
}

/// Made before anything of Kiln's, so destroyed after all of it.
struct Survivors {
  std::optional<Stream> stream;
  std::optional<Plan> plan;
  std::optional<Kernel> kernel;
  std::optional<Event> event;
  std::vector<Tensor> tensors;
} survivors;

TEST_CASE("alone: exit" * doctest::skip()) {
  const Tensor x = upload_integers(counting_from(0, 1 << 20));
  const Tensor y = Tensor::empty(x.shape(), i32, x.device());
  const Tensor pinned = Tensor::empty(x.shape(), i32, x.device(), MemoryKind::pinned);
  const Stream stream(x.device());
  static const Function function = long_sum();
  survivors = {stream,
               function.prepare(x, 1),
               Kernel::parse("__global__ void mark(int* out) { out[threadIdx.x] = 1; }"),
               {},
               {x, y, pinned}};
  survivors.kernel->prepare(x.device());
  for (int turn = 0; turn < 20; ++turn) {
    survivors.plan->run(stream, {x, 1}, {y});
    survivors.kernel->launch(stream, {1, 32}, {y});
    pinned.copy_from(stream, y);
  }
  survivors.event = stream.record();
}

TEST_CASE("static handles with work in flight end in silence") {
  check_in_new_process("exit");
}

}  // namespace
}  // namespace kiln::test
