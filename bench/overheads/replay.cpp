#include <fmt/core.h>

#include <array>
#include <functional>

#include "bench/overheads/overheads.hpp"

namespace kiln::bench {
namespace {

/// Of one call, in microseconds.
struct CallTimes {
  double host = 0;
  double whole = 0;  ///< Until the device has finished, with calls back to back.
};

CallTimes time_calls(const Stream& stream, int calls, const std::function<void()>& call) {
  constexpr int kRoundsOfCalls = 31;
  std::vector<double> host;
  std::vector<double> whole;
  for (int round = 0; round < kRoundsOfCalls; ++round) {
    whole.push_back(seconds_of([&] {
      host.push_back(seconds_of([&] {
        for (int i = 0; i < calls; ++i) {
          call();
        }
      }));
      stream.synchronize();
    }));
  }
  return {median(host) * 1e6 / calls, median(whole) * 1e6 / calls};
}

}  // namespace

void plans_of_many_kernels(const Device& device) {
  constexpr std::int64_t kLongest = 1024;
  const Tensor x = zero_tensor({kLongest}, f32, device);
  const Tensor y = zero_tensor({kLongest}, f32, device);
  const Tensor pool = zero_tensor({kLongest * 4096}, f32, device);
  device.synchronize();
  const Stream stream(device);
  fmt::print("A plan of small kernels (µs a call: host / until done)\n  {:<9}{:>18}{:>18}{:>18}\n",
             "kernels", "repeated", "a new number", "all new");
  for (const int kernels : {3, 4, 16, 128}) {
    // Every kernel reads `step`, and only the last reads `by`.
    const auto chain = jit(
        [kernels](Expr sum, const Expr& step, const Expr& by) {
          for (int i = 1; i < kernels; ++i) {
            sum = sum + step;
          }
          return sum * by;
        },
        {.fuse = false});
    const Plan plan = chain.prepare(x, x, 2.0);
    // Few enough that a GPU's queue never fills.
    const int calls = std::max(400 / kernels, 4);
    std::vector<Tensor> steps;
    for (std::int64_t i = 0; i < 4096; ++i) {
      steps.push_back(pool.as_strided({kLongest}, {1}, i * kLongest));
    }
    std::size_t turn = 0;
    const std::array<std::function<void()>, 3> ways = {
        [&] { plan.run(stream, {x, x, 2.0}, {y}); },
        [&] { plan.run(stream, {x, x, static_cast<double>(++turn)}, {y}); },
        [&] { plan.run(stream, {x, steps[++turn % steps.size()], 2.0}, {y}); }};
    fmt::print("  {:<9}", kernels);
    for (const std::function<void()>& way : ways) {
      const CallTimes times = time_calls(stream, calls, way);
      fmt::print("{:>18}", fmt::format("{:.1f} / {:.1f}", times.host, times.whole));
    }
    fmt::print("\n");
  }
}

}  // namespace kiln::bench
