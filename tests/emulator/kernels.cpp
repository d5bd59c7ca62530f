// Hand-written kernels, right and wrong, on the emulator.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <numeric>
#include <set>
#include <thread>

#include "embedded/prelude.hpp"
#include "tests/emulator/harness.hpp"

namespace kiln::test {
namespace {

using doctest::Contains;

runtime::Device& wave32() {
  return runtime::device_named("emu:sm_80");
}

runtime::Device& wave64() {
  return runtime::device_named("emu:gfx90a");
}

/// `rest` is the kernel's parameters and body; its first line is line 1.
EmulatedKernel kernel_of(std::string_view rest, runtime::Device& device = wave32()) {
  return {device,
          fmt::format("{}\n#line 1\nextern \"C\" __global__ void probe{}", embedded::prelude_core,
                      rest),
          "probe"};
}

TEST_CASE("parameters are unpacked as a C struct's members are") {
  const EmulatedKernel kernel = kernel_of(R"((i8 a, f64* out, i16 b, f32 c, u8 d, f64 e, i32 f) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e; out[5] = f;
  })");
  const EmulatedArray<double> out(wave32(), 6);
  kernel.launch(grid(1, 1), std::int8_t{-1}, out.data(), std::int16_t{-300}, 0.5F,
                std::uint8_t{200}, 1e100, 7);
  CHECK(out.values() == std::vector<double>{-1, -300, 0.5, 200, 1e100, 7});
  CHECK_THROWS_WITH(kernel.launch(grid(1, 1), out.data()),
                    "kernel probe takes 44 bytes of arguments, and was given 8");
  CHECK_THROWS_WITH(kernel.launch(grid(1, 1025)), Contains("a block has 1 to 1024 threads"));
}

TEST_CASE("every thread of a three-dimensional launch runs once") {
  const EmulatedKernel kernel = kernel_of(R"((i32* visits) {
    const u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    __syncthreads();
    atomicAdd(visits + ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x
              + threadIdx.x, 2);
  })");
  const EmulatedArray<int> visits(wave32(), std::size_t{2} * 3 * 4 * 5 * 7 * 3);
  kernel.launch({.blocks = {2, 3, 4}, .threads = {5, 7, 3}}, visits.data());
  CHECK(std::ranges::all_of(visits, [](int count) { return count == -1 + 2; }));
}

TEST_CASE("a wave is as wide as the target's") {
  const EmulatedArray<std::int64_t> out(wave64(), 1024);
  kernel_of("(i64* out) { out[threadIdx.x] = __shfl((i64)threadIdx.x << 32, 63); }", wave64())
      .launch(grid(1, 1024), out.data());
  CHECK(out[0] == std::int64_t{63} << 32);
  CHECK(out[1000] == std::int64_t{1023} << 32);
  kernel_of("(i64* out) { out[threadIdx.x] = __shfl_sync(~0u, threadIdx.x, 63); }")
      .launch(grid(1, 1024), out.data());
  CHECK(out[0] == 31);
  CHECK(out[32] == 63);
}

TEST_CASE("a stray access is an error that says where, and the device stays usable") {
  const EmulatedKernel kernel = kernel_of(R"((const f32* in, f32* out, i64 from, i64 to, i32 slot) {
    __shared__ f32 first[4], second[4];
    __syncthreads();
    if (blockIdx.x == 2 && threadIdx.x == 37) {
      store<4>(first, slot, load<16>(in, from).w);
      store<4>(out, to, load<4>(first, slot).x);
    }
  })");
  const EmulatedArray<float> in(wave32(), 11);
  const EmulatedArray<float> out(wave32(), 2);
  std::iota(in.begin(), in.end(), 0);
  const auto run = [&](const float* source, std::int64_t from, std::int64_t to, int slot) {
    kernel.launch(grid(3, 64), source, out.data(), from, to, slot);
  };
  CHECK_THROWS_WITH(run(in.data(), 8, 0, 0),
                    "kernel probe, block 2, thread 37: out-of-bounds access of 16 bytes at byte 32 "
                    "of a global buffer of 44 bytes");
  CHECK_THROWS_WITH(run(in.data(), -4, 0, 0),
                    Contains("out-of-bounds access of 16 bytes at byte -"));
  CHECK_THROWS_WITH(run(in.data(), 1, 0, 0), Contains("misaligned access of 16 bytes at byte 4"));
  CHECK_THROWS_WITH(run(in.data(), 0, 0, 4), Contains("at byte 16 of a shared buffer of 16 bytes"));
  CHECK_THROWS_WITH(run(in.data(), 0, std::int64_t{1} << 50, 0), Contains("out-of-bounds"));
  CHECK_THROWS_WITH(run(in.data(), 0, in.data() - out.data(), 0), Contains("out-of-bounds"));
  CHECK_THROWS_WITH(run(nullptr, 0, 0, 0), Contains("a pointer that is in no buffer"));

  run(in.data() + 8, -4, 1, 3);
  CHECK(out[1] == 7);

  alignas(16) const std::array<float, 4> lent = {1, 2, 3, 4};
  run(lent.data(), 0, 0, 0);
  CHECK(out[0] == 4);
  CHECK_THROWS_WITH(run(lent.data(), std::int64_t{1} << 50, 0, 0), Contains("out-of-bounds"));
}

TEST_CASE("a barrier or shuffle that not all threads reach is reported") {
  const EmulatedKernel kernel = kernel_of(R"((i32 mistake) {
    if (mistake == 1 && threadIdx.x >= 64) return;
    if (mistake == 2 && threadIdx.x == 5) {
      __syncthreads();
    } else {
      __syncthreads();
    }
    if (mistake != 3 || threadIdx.x != 40) __shfl_sync(~0u, 1, 0);
  })");
  CHECK_THROWS_WITH(kernel.launch(grid(1, 96), 1),
                    "kernel probe, block 0, thread 0: not all threads reach a barrier: this one "
                    "waits at the barrier on line 6, and thread 64 has returned");
  CHECK_THROWS_WITH(kernel.launch(grid(1, 96), 2), Contains("5 waits at the barrier on line 4"));
  CHECK_THROWS_WITH(kernel.launch(grid(1, 96), 3), Contains("not all threads reach a shuffle"));
  CHECK_NOTHROW(kernel.launch(grid(1, 96), 0));
}

TEST_CASE("fresh memory is poisoned: global, huge, and each block's shared") {
  const EmulatedArray<std::uint32_t> out(wave32(), 4);
  kernel_of(R"((u32* out) {
    __shared__ u32 slot[1];
    out[blockIdx.x] = slot[0] - 1;
    slot[0] = 7;
  })")
      .launch(grid(3, 1), out.data());
  CHECK(out.values() == std::vector<std::uint32_t>{~1U, ~1U, ~1U, ~0U});

  constexpr std::size_t kHuge = (std::size_t{1} << 31U) + 5;
  const EmulatedArray<std::uint8_t> huge(wave32(), kHuge);
  huge[0] = 1;
  CHECK(huge[std::size_t{1} << 30U] == 0xff);
  CHECK(huge[kHuge - 1] == 0xff);
  CHECK_THROWS_WITH(EmulatedArray<char>(wave32(), ~std::size_t{0}), Contains("out of memory"));
}

TEST_CASE("a dropped barrier shows, whichever thread writes") {
  const EmulatedKernel kernel = kernel_of(R"((i32* out, u32 writer, bool barrier) {
    __shared__ i32 slot[1];
    if (threadIdx.x == writer) slot[0] = 1;
    if (barrier) __syncthreads();
    out[blockIdx.x * 128 + threadIdx.x] = slot[0];
  })");
  const EmulatedArray<int> out(wave32(), std::size_t{2} * 128);
  for (unsigned writer = 0; writer < 128; ++writer) {
    for (const bool barrier : {true, false}) {
      kernel.launch(grid(2, 128), out.data(), writer, barrier);
      CHECK((std::ranges::count(out, 1) == 256) == barrier);
    }
  }
}

TEST_CASE("the order of threads varies between launches, and repeats between loads") {
  const auto orders = [] {
    const EmulatedKernel kernel =
        kernel_of("(i32* order, i32* next) { order[atomicAdd(next, 1) + 1] = threadIdx.x; }");
    std::vector<std::vector<int>> seen;
    for (int launch = 0; launch < 3; ++launch) {
      const EmulatedArray<int> order(wave32(), 96);
      const EmulatedArray<int> next(wave32(), 1);
      kernel.launch(grid(1, 96), order.data(), next.data());
      seen.push_back(order.values());
      CHECK(std::set(order.begin(), order.end()).size() == 96);
    }
    return seen;
  };
  const std::vector<std::vector<int>> first = orders();
  CHECK(std::set(first.begin(), first.end()).size() == 3);
  CHECK(first == orders());
}

TEST_CASE("launches from several threads do not mix, and ignore the caller's rounding mode") {
  const EmulatedKernel kernel = kernel_of(R"((f32* out, f32 value) {
    __shared__ f32 slot[1];
    if (threadIdx.x == 0) slot[0] = value + 1e-10f;
    __syncthreads();
    out[blockIdx.x * 64 + threadIdx.x] = slot[0];
  })");
  constexpr int kCount = 500 * 64;
  const std::array<EmulatedArray<float>, 2> outs = {{{wave32(), kCount}, {wave32(), kCount}}};
  {
    const auto run = [&](int number) {
      std::fesetround(FE_UPWARD);
      kernel.launch(grid(500, 64), outs[number].data(), static_cast<float>(number + 1));
    };
    const std::jthread first(run, 0);
    const std::jthread second(run, 1);
  }
  CHECK(std::ranges::count(outs[0], 1.0F) == kCount);
  CHECK(std::ranges::count(outs[1], 2.0F) == kCount);
}

TEST_CASE("bad source, binaries and targets are clear errors") {
  CHECK_THROWS_WITH(kernel_of("() {\n  nonsense;\n}"), Contains("probe:2:"));
  CHECK_THROWS_WITH(EmulatedKernel(wave32(), "", "a b"), Contains("must be a C identifier"));
  CHECK_THROWS_WITH(wave32().load({.code = "not a library"}, "probe"), Contains("can't load"));
  CHECK_THROWS_WITH(runtime::device_named("emu:cpu"), Contains("runs GPU targets"));
  CHECK_THROWS_WITH(runtime::device_named("emu:gfx9999"), Contains("gfx9999"));
}

}  // namespace
}  // namespace kiln::test
