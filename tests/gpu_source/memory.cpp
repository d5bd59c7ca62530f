// What printed accesses, control flow and wave operations do.
#include <doctest/doctest.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "codegen/kernel/builder.hpp"
#include "tests/gpu_source/run.hpp"

namespace kiln::test {
namespace {

template <class Bits>
void check_moves(DType dtype) {
  runtime::Device& device = runtime::device_named("emu:gfx1100");
  constexpr int kSection = 8 * kThreads;
  constexpr int kCount = kSection - 40;
  const EmulatedArray<Bits> in(device, kCount);
  const EmulatedArray<Bits> out(device, std::size_t{kSection} * kMoveCount);
  std::mt19937_64 random(3);
  std::ranges::generate(in, [&] { return dtype == boolean ? random() % 2 : random(); });
  emulate(device, moves_kernel(dtype)).launch(grid(1, kThreads), in.data(), out.data(), kCount);

  for (int number = 0; number < kMoveCount; ++number) {
    const auto move = static_cast<Move>(number);
    const bool backwards = move == Move::gathered_backwards || move == Move::picked_backwards;
    std::vector<Bits> expected(kSection);
    for (int i = 0; i < (move == Move::lane_masks ? kCount - 3 : kCount); ++i) {
      expected[i] = in[backwards ? i ^ 7 : i];
    }
    INFO(dtype_name(dtype), ", move ", number);
    CHECK(std::equal(expected.begin(), expected.end(), out.begin() + number * kSection));
  }
}

TEST_CASE("vectors move intact at every alignment and under every kind of mask") {
  check_moves<std::uint8_t>(boolean);
  check_moves<std::uint8_t>(i8);
  check_moves<std::uint16_t>(bf16);
  check_moves<std::uint16_t>(i16);
  check_moves<std::uint32_t>(f32);
  check_moves<std::uint64_t>(i64);
  check_moves<std::uint64_t>(f64);
}

template <class T>
void check_row_sums(const char* device_name, DType dtype) {
  runtime::Device& device = runtime::device_named(device_name);
  const EmulatedKernel kernel = emulate(device, row_sum_kernel(dtype, device.target().wave));
  for (const int width : {0, 32, 33, 64, 65, 1000}) {
    constexpr int kRows = 4;
    const EmulatedArray<T> in(device, kRows * width);
    const EmulatedArray<T> sums(device, kRows);
    const EmulatedArray<T> total(device, 1);
    std::iota(in.begin(), in.end(), 1);
    total[0] = -5;
    kernel.launch(grid(kRows, kThreads), in.data(), sums.data(), total.data(), width);
    INFO(std::string(device_name), ", width ", width);
    for (std::ptrdiff_t row = 0; row < kRows; ++row) {
      CHECK(sums[row] ==
            std::accumulate(in.data() + row * width, in.data() + (row + 1) * width, T{0}));
    }
    CHECK(total[0] == std::accumulate(in.begin(), in.end(), T{-5}));
  }
}

TEST_CASE("a block sums a row with shuffles, shared memory and an atomic, at wave 32 and 64") {
  check_row_sums<float>("emu:sm_80", f32);
  check_row_sums<std::int64_t>("emu:sm_80", i64);
  check_row_sums<double>("emu:gfx90a", f64);
  check_row_sums<std::int32_t>("emu:gfx1100", i32);
}

TEST_CASE("a loop that ends near the largest i32 does not wrap") {
  codegen::Builder b("count_steps");
  b.kernel().max_threads = 32;
  const int out = b.global_buffer(i32, true);
  const codegen::Value steps = b.variable(b.integer(i32, 0));
  b.loop(b.integer(i32, 0), b.scalar_parameter(i32), b.integer(i32, 1 << 29),
         [&](codegen::Value) { b.assign(steps, b.add(b.read(steps), b.integer(i32, 1))); });
  b.store(out, b.integer(i32, 0), b.read(steps));

  runtime::Device& device = runtime::device_named("emu:sm_80");
  const EmulatedKernel kernel = emulate(device, std::move(b).finish());
  const EmulatedArray<std::int32_t> count(device, 1);
  kernel.launch(grid(1, 32), count.data(), std::numeric_limits<std::int32_t>::max());
  CHECK(count[0] == 4);
  kernel.launch(grid(1, 32), count.data(), 1 << 30);
  CHECK(count[0] == 2);
}

TEST_CASE("a kernel's fault reaches the host") {
  runtime::Device& device = runtime::device_named("emu:gfx90a");
  const EmulatedKernel kernel = emulate(device, fault_kernel());
  const EmulatedArray<std::int64_t> indices(device, kThreads);
  std::iota(indices.begin(), indices.end(), 0);
  FaultRecord* record = device.default_stream()->fault_record();
  CHECK_THROWS_WITH(kernel.launch(grid(1, kThreads), indices.data(), record, std::int64_t{127}),
                    "gather: index 127 is out of range for an axis of size 127");
  CHECK_NOTHROW(kernel.launch(grid(1, kThreads), indices.data(), record, std::int64_t{128}));
}

}  // namespace
}  // namespace kiln::test
