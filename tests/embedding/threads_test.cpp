// docs/contributing.md says how to run this under ThreadSanitizer.
#include <atomic>
#include <latch>
#include <random>
#include <thread>
#include <utility>

#include "tests/embedding/helpers.hpp"

namespace kiln::test {
namespace {

constexpr int kThreadCount = 16;
constexpr std::int64_t kElements = 96;

constexpr std::string_view kSumText = "def add(x: i32[N], by: i32): return x + by";
constexpr std::string_view kSumKernel = R"(
__global__ void add(int* out, const int* in, int by) {
  out[threadIdx.x] = in[threadIdx.x] + by;
})";

/// What the threads share. Nothing is compiled yet but the bundle, so they race for that too.
struct Commons {
  Device device = device_under_test();
  Stream stream{device};
  Function text = Function::parse(kSumText);
  Function chain = long_sum();
  // Each size is a variant, and there is room for fewer than are used.
  Function lambda = jit([](const Expr& x, const Expr& by) { return x + by; });
  Kernel kernel = Kernel::parse(kSumKernel);
  Bundle bundle = Bundle::from_bytes(compile_bundle(
      {{.text = "def sub(x: i32[N], by: i32): return x - by"}}, {.targets = {device.target()}}));
};

using Way = Tensor (*)(const Commons&, const Stream&, const Tensor& x, int by);

/// Each gives `x + by`.
const std::vector<Way> kWays = {
    [](const Commons& c, const Stream& s, const Tensor& x, int by) {
      return c.text.call(s, {x, by})[0];
    },
    [](const Commons& c, const Stream& s, const Tensor& x, int by) {
      return c.lambda.call(s, {x, by})[0];
    },
    [](const Commons& c, const Stream& s, const Tensor& x, int by) {
      Tensor y = Tensor::empty(x.shape(), i32, c.device);
      const Plan plan = c.chain.prepare(x, by);
      for (const int number : {0, 0, 1, by}) {
        plan.run(s, {x, number}, {y});
      }
      return y;
    },
    [](const Commons&, const Stream& s, const Tensor& x, int by) {
      return Function::parse(kSumText).call(s, {x, by})[0];
    },
    [](const Commons&, const Stream& s, const Tensor& x, int by) {
      const Tensor addend = upload_integers({by});
      return eval(s, {x + addend})[0];
    },
    [](const Commons& c, const Stream& s, const Tensor& x, int by) {
      return c.bundle.function().call(s, {x, -by})[0];
    },
    [](const Commons& c, const Stream& s, const Tensor& x, int by) {
      Tensor y = Tensor::empty(x.shape(), i32, c.device, MemoryKind::pinned);
      c.kernel.launch(s, Grid::dynamic(1, x.size()), {y, x, by});
      return y;
    },
    [](const Commons& c, const Stream& s, const Tensor& x, int by) {
      const Stream other(c.device);
      const Tensor y = from_dlpack(to_dlpack(c.text.call(other, {x, by})[0]));
      Tensor copied = Tensor::empty(x.shape(), i32, c.device, MemoryKind::shared);
      s.wait(other.record());
      open_shared(share(copied)).copy_from(s, y);
      return copied;
    }};

/// What a program does between calls.
void look_after(const Device& device, unsigned chore) {
  if (chore == 0) {
    release_cached_memory(device);
  } else if (chore == 1) {
    CHECK(memory_usage(device).peak > 0);
    CHECK_FALSE(live_allocations(device).empty());
  } else if (chore == 2) {
    set_options({.max_kernels = 3});
  } else if (chore == 3) {
    device.synchronize();
    CHECK(statistics().launches > 0);
  }
}

TEST_CASE("16 threads share functions, kernels, bundles, streams and the cache") {
  device_under_test();
  const TemporaryFolder cache;
  set_options({.cache_dir = cache.path(), .max_variants = 2});
  const Commons commons;
  std::latch start(kThreadCount);
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < kThreadCount; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      const Stream own(commons.device);
      start.arrive_and_wait();
      for (std::size_t turn = 0; turn < 5 * kWays.size(); ++turn) {
        const Stream& stream = random() % 2 == 0 ? own : commons.stream;
        const auto first = static_cast<int>(random() % 1000);
        const auto by = static_cast<int>(random() % 1000);
        const std::int64_t size = kElements - 32 * static_cast<std::int64_t>(random() % 3);
        const Way way = kWays[(turn + seed / 4) % kWays.size()];
        CHECK_NOTHROW({
          const Tensor y = way(commons, stream, upload_integers(counting_from(first, size)), by);
          wrong += integers_of(y, stream) == counting_from(first + by, size) ? 0 : 1;
          look_after(commons.device, random() % 16);
        });
      }
    });
  }
  threads.clear();
  reset_options();
  CHECK(wrong == 0);
}

TEST_CASE("a fault keeps its details though one thread launches while another synchronises") {
  const Stream stream(device_under_test());
  const Function take = Function::parse("def f(x: i32[N], at: i32): return take(x, at)");
  const Tensor x = upload_integers(counting_from(0, 8));
  const Tensor y = Tensor::empty({}, i32, x.device());
  const Plan plan = take.prepare(x, 0);
  // Each index is higher than the last, so a report that is read too early shows an old one.
  std::atomic<bool> is_launching = true;
  const std::jthread launcher([&] {
    for (int index = 8; index < 20'000; ++index) {
      plan.run(stream, {x, index}, {y});
    }
    is_launching = false;
  });
  int last = 0;
  int stale = 0;
  for (bool is_final = false; !is_final;) {
    is_final = !is_launching;
    try {
      stream.synchronize();
    } catch (const Error& error) {
      const std::string message = error.what();
      const int index = std::stoi(message.substr(message.find_first_of("0123456789")));
      stale += index <= std::exchange(last, index) ? 1 : 0;
    }
  }
  CHECK(last >= 8);
  CHECK(stale == 0);
}

}  // namespace
}  // namespace kiln::test
