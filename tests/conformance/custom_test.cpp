// Users' kernels: arguments, launch shapes and the prelude.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/scalar.hpp"
#include "runtime/access.hpp"
#include "tests/conformance/custom_kernels.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

struct Affine {
  float scale;
  std::int8_t shift;
};

constexpr std::string_view kAffineSource = R"(
#include <cstdint>
#include "affine.h"

namespace outer {
template <class T, int kRepeats>
__global__ void __launch_bounds__(kRepeats * 32) apply(
    std::uint8_t extra, kiln::View<const T, 2> x, const Affine by, const T* __restrict__ bias,
    kiln::Span<T> y, double last) {
  for (const kiln::i64 i : kiln::grid_range(y.size())) {
    const T value = x(i / x.size(1), i % x.size(1));
    y[i] = value * by.scale + by.shift + bias[i] + extra * kRepeats + OFFSET + (T)last;
  }
}
})";

const Kernel& affine_kernel() {
  static const Kernel kernel = portable_kernel(
      kAffineSource, {.template_arguments = {"float", "3"},
                      .defines = {{"OFFSET", "(1 + 1)"}},
                      .headers = {{"affine.h", "struct Affine { float scale; char shift; };"}}});
  return kernel;
}

int wave_under_test() {
  const Target& target = runtime::Access::of(device_under_test()).target();
  return target.is_gpu() ? target.wave : 32;
}

TEST_SUITE("custom") {
  TEST_CASE("a kernel takes numbers, structs, pointers, spans and views of any strides") {
    const TypedKernel<std::uint8_t, View<const float, 2>, Affine, const float*, Span<float>, double>
        apply(affine_kernel());
    Random random(1);
    const HostArray values = random.array(f32, {37, 29}, Values::whole);
    const Tensor bias = upload(random.array(f32, {37 * 29}, Values::whole));
    for (int kind = 0; kind < kArrangementCount; ++kind) {
      const GuardedTensor x(values, static_cast<Arrangement>(kind));
      const GuardedTensor y = GuardedTensor::poisoned(f32, {37, 29});
      const std::array<Grid, 3> grids = {bias.size(), Grid::looping(bias.size()), Grid(2, 48)};
      apply(grids[kind % 3], 200, x.tensor(), Affine{0.5F, 7}, bias, y.tensor(), -3);

      std::vector<float> expected = items_in<float>(x.tensor());
      std::ranges::transform(expected, items_in<float>(bias), expected.begin(),
                             [](float value, float added) { return value / 2 + added + 606; });
      CHECK(items_in<float>(y.tensor()) == expected);
      CHECK(y.guards_are_intact());
    }
  }

  TEST_CASE("a wrong argument is refused before the launch, and its parameter is named") {
    const Kernel& kernel = affine_kernel();
    const Affine by = {1, 0};
    const Tensor x = upload(filled(f32, {4, 4}, 1));
    const GuardedTensor y = GuardedTensor::poisoned(f32, {16});
    const std::vector<KernelArgument> right = {
        1, x, KernelArgument::bytes(std::as_bytes(std::span(&by, 1))), x, y.tensor(), 0};
    const auto refuses = [&](int number, const KernelArgument& wrong, ErrorKind kind,
                             const std::string& words) {
      std::vector<KernelArgument> arguments = right;
      arguments[number] = wrong;
      check_fails(kind, words, [&] { kernel.launch(16, arguments); });
    };
    const Tensor transposed = x.as_strided({4, 4}, {1, 4});
    refuses(3, upload(filled(f64, {16}, 1)), ErrorKind::dtype,
            "kernel outer::apply<float, 3>: the argument for parameter 4 (const f32* bias) is a "
            "tensor of f64");
    refuses(3, transposed, ErrorKind::shape, "(const f32* bias) is not dense");
    refuses(4, transposed, ErrorKind::shape, "(Span<f32> y) is not dense");
    refuses(1, y.tensor(), ErrorKind::shape, "(View<const f32, 2> x) has shape [16], of rank 1");
    refuses(0, 256, ErrorKind::dtype, "(u8 extra) is 256, which does not fit");
    refuses(0, -1, ErrorKind::dtype, "(u8 extra) is -1, which does not fit");
    refuses(0, 1.5, ErrorKind::dtype, "(u8 extra) is 1.5, which does not fit");
    refuses(0, x, ErrorKind::argument, "(u8 extra) is a tensor");
    refuses(3, 0, ErrorKind::argument, "(const f32* bias) is a number");
    refuses(4, nullptr, ErrorKind::argument, "(Span<f32> y) is a bare address");
    refuses(3, KernelArgument::address(static_cast<char*>(x.data()) + 2), ErrorKind::argument,
            "(const f32* bias) is not aligned to 4 bytes");
    refuses(2, KernelArgument::bytes(std::as_bytes(std::span(&by.scale, 1))), ErrorKind::argument,
            "(8-byte struct by) is a value of 4 bytes");
    refuses(3, upload(filled(f32, {16}, 1), Device("emu:sm_75")), ErrorKind::argument,
            "(const f32* bias) is on emu:sm_75");
    check_fails(ErrorKind::argument, "was given 5: parameter 6 (f64 last) is missing",
                [&] { kernel.launch(16, std::span(right).first(5)); });
    check_fails(ErrorKind::argument, "takes 6 arguments",
                [&] { kernel.launch(16, {1, x, 1, x, x, 1, 1}); });

    check_fails(ErrorKind::argument, "a block has 97 threads, and its launch bounds",
                [&] { kernel.launch({1, 97}, right); });
    check_fails(ErrorKind::argument, "1000000 bytes of dynamic shared memory",
                [&] { kernel.launch({1, 32, 1000000}, right); });
    check_fails(ErrorKind::argument, "the launch asks for",
                [&] { kernel.launch(std::int64_t{1} << 50, right); });
    kernel.launch(0, right);
    kernel.launch({{4, 0}, 32}, right);
    CHECK(y.is_untouched());

    const TypedKernel<std::uint8_t, View<const float, 2>, Affine, const double*, Span<float>,
                      double>
        mistaken(kernel);
    check_fails(ErrorKind::dtype, "the host declares const f64* for parameter 4 (const f32* bias)",
                [&] { mistaken.kernel().prepare(device_under_test()); });
  }

  TEST_CASE("a size is covered, within the kernel's launch bounds") {
    for (const std::int64_t size : {1, 96, 97, 100'000, 30'000'000}) {
      const Grid covering = affine_kernel().grid(device_under_test(), size);
      const Grid looping = affine_kernel().grid(device_under_test(), Grid::looping(size));
      const std::int64_t threads = covering.threads().x;
      CHECK((threads >= 32 && threads <= 96));
      CHECK(covering.blocks() == Dim3((size + threads - 1) / threads));
      CHECK(looping.blocks().x <= std::min<std::int64_t>(covering.blocks().x, 20'000));
      CHECK(looping.blocks().x >= 1);
    }
    if (runtime::Access::of(device_under_test()).target().backend == Backend::hip) {
      check_fails(ErrorKind::argument, "fewer than 2^32 work-items",
                  [] { affine_kernel().grid(device_under_test(), {1 << 26, 64}); });
    }
  }

  TEST_CASE("waves and blocks reduce, scan and vote, whatever the block's shape") {
    // Joining digits does not commute, so it shows the order.
    const Kernel kernel = portable_kernel(R"(
      using namespace kiln;
      struct Digits { u32 value, scale; };
      __global__ void __launch_bounds__(1024) together(const i32* x, View<i64, 2> out) {
        const int rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        const auto join = [](Digits a, Digits b) {
          return Digits{a.value * b.scale + b.value, a.scale * b.scale};
        };
        const i32 own = x[rank];
        out(rank, 0) = wave_sum(own);
        out(rank, 1) = wave_min((f32)own);
        out(rank, 2) = wave_max((i64)own);
        out(rank, 3) = wave_ballot(own > 0);
        out(rank, 4) = wave_scan(Digits{(u32)own, 31}, join).value;
        out(rank, 5) = wave_shuffle((i8)own, 0) + lane();
        out(rank, 6) = block_sum((f64)own);
        out(rank, 7) = block_min(own) * 1000 + block_max(own);
        out(rank, 8) = block_reduce(Digits{(u32)own, 31}, join).value;
        const f32 most = block_max(rank == 0 ? 0 / (f32)(own - own) : (f32)own);
        out(rank, 9) = most != most;
      })");
    const int wave = wave_under_test();
    const auto joined = [](std::span<const int> digits) {
      return std::accumulate(digits.begin(), digits.end(), 0U,
                             [](unsigned value, int digit) { return value * 31 + digit; });
    };
    for (const Dim3 block : {Dim3(1), Dim3(33), Dim3(64), Dim3(5, 7, 3), Dim3(1024)}) {
      const std::int64_t count = block.x * block.y * block.z;
      const Tensor x = upload(Random(count).integers(i32, {count}, -100, 100));
      const GuardedTensor out = GuardedTensor::poisoned(i64, {count, 10});
      kernel.launch(Grid::dynamic(1, block), {x, out.tensor()});

      const std::vector<int> all = items_in<int>(x);
      std::vector<std::int64_t> expected;
      for (int rank = 0; rank < count; ++rank) {
        const int lane = rank % wave;
        const auto own =
            std::span(all).subspan(rank - lane, std::min<std::int64_t>(wave, count - rank + lane));
        std::uint64_t positive = 0;
        for (std::size_t other = 0; other < own.size(); ++other) {
          positive |= own[other] > 0 ? std::uint64_t{1} << other : 0;
        }
        expected.insert(
            expected.end(),
            {std::reduce(own.begin(), own.end()), std::ranges::min(own), std::ranges::max(own),
             static_cast<std::int64_t>(positive), joined(own.first(lane + 1)), own[0] + lane,
             std::reduce(all.begin(), all.end()),
             std::ranges::min(all) * 1000 + std::ranges::max(all), joined(all), 1});
      }
      INFO("threads: ", count);
      CHECK(items_in<std::int64_t>(out.tensor()) == expected);
    }
  }

  TEST_CASE("f16 and bf16 round as casts do, and atomics lose nothing") {
    const Kernel kernel = portable_kernel(R"(
      using namespace kiln;
      __global__ void mixed(Span<const f32> x, f16* halves, bf16* brains, f32* back, i64* wide,
                            i32* narrow, f64* doubles, f32* floats, f16* count) {
        const i64 i = thread_index();
        if (i >= x.size()) return;
        halves[i] = x[i];
        brains[i] = x[i];
        back[2 * i] = halves[i];
        back[2 * i + 1] = brains[i];
        atomic_add(wide, -(i << 32));
        atomic_min(wide + 1, -i);
        atomic_or(wide + 2, 1ll << i % 50);
        atomic_update(wide + 3, [](i64 old) { return old + 3; });
        atomic_max(narrow, (i32)i);
        atomic_xor(narrow + 1, (i32)i);
        atomic_add(narrow + 3, atomic_exchange(narrow + 2, 1));
        atomic_add(narrow + 5, atomic_cas(narrow + 4, 0, 9) == 0);
        atomic_add(doubles, 0.5);
        atomic_add(floats, 1);
        atomic_min(floats + 1, -0.25f * i);
        atomic_add(count + 1, 1.0f);
      })");
    constexpr std::int64_t kCount = 1001;
    const Tensor x = upload(Random(2).array(f32, {kCount}, Values::wide));
    const auto halves = GuardedTensor::poisoned(f16, {kCount});
    const auto brains = GuardedTensor::poisoned(bf16, {kCount});
    const auto back = GuardedTensor::poisoned(f32, {kCount, 2});
    const std::array totals = {upload(filled(i64, {4}, 0)), upload(filled(i32, {6}, 0)),
                               upload(filled(f64, {1}, 0)), upload(filled(f32, {2}, 0)),
                               upload(filled(f16, {2}, 0))};
    kernel.launch(kCount, {x, halves.tensor(), brains.tensor(), back.tensor(), totals[0], totals[1],
                           totals[2], totals[3], totals[4]});

    const std::vector<float> given = items_in<float>(x);
    const std::vector<float> widened = items_in<float>(back.tensor());
    const std::array stored = {items_in<std::uint16_t>(halves.tensor()),
                               items_in<std::uint16_t>(brains.tensor())};
    for (std::size_t place = 0; place < widened.size(); ++place) {
      const Scalar cast = Scalar::from_double(place % 2 == 0 ? f16 : bf16, given[place / 2]);
      INFO("given ", given[place / 2]);
      REQUIRE((std::isnan(cast.to_double()) ? std::isnan(widened[place])
                                            : widened[place] == cast.to_double() &&
                                                  stored[place % 2][place / 2] == cast.bits));
    }
    CHECK(items_in<std::int64_t>(totals[0]) ==
          std::vector<std::int64_t>{-(500'500LL << 32), -1000, (1LL << 50) - 1, 3003});
    CHECK(items_in<int>(totals[1]) == std::vector{1000, 1000, 1, 1000, 9, 1});
    CHECK(items_in<double>(totals[2]) == std::vector{500.5});
    CHECK(items_in<float>(totals[3]) == std::vector{1001.0F, -250.0F});
    CHECK(items_in<std::uint16_t>(totals[4]) ==
          std::vector<std::uint16_t>{
              0, static_cast<std::uint16_t>(Scalar::from_double(f16, 1001).bits)});
  }

  TEST_CASE("ordinary CUDA runs unchanged, with dynamic shared memory and a grid of three axes") {
    const Kernel kernel = portable_kernel(R"(
      #include <cooperative_groups.h>
      #include <cuda_fp16.h>
      #include <cuda_runtime.h>
      #include <cfloat>
      #include <cmath>
      #include <stdint.h>
      extern "C" __global__ void reverse(const float4* x, __half* y, float4 weights) {
        extern __shared__ float staged[];
        static __shared__ int32_t last;
        auto block = cooperative_groups::this_thread_block();
        const int first = ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * 64;
        const float4 v = x[first + block.thread_rank()];
        staged[200 * block.thread_rank()] = std::fabs(v.x * weights.x) + min(v.w, FLT_MAX) * weights.w;
        if (block.thread_rank() == 0) last = block.size() - 1;
        block.sync();
        y[first + block.thread_rank()] = __float2half(staged[200 * (last - block.thread_rank())]);
      })");
    const Tensor x = upload(Random(3).array(f32, {12 * 64, 4}, Values::whole));
    const auto y = GuardedTensor::poisoned(f16, {12 * 64});
    const std::array<float, 4> weights = {2, 0, 0, 16};
    // More shared memory than CUDA allows unasked.
    kernel.launch({{2, 3, 2}, {16, 4}, 64 * 200 * 4},
                  {x, y.tensor(), KernelArgument::bytes(std::as_bytes(std::span(weights)))});

    const std::vector<float> given = items_in<float>(x);
    std::vector<std::uint16_t> expected;
    for (std::size_t place = 0; place < given.size() / 4; ++place) {
      const float* from = &given[4 * (place ^ 63U)];
      expected.push_back(Scalar::from_double(f16, std::abs(2 * from[0]) + 16 * from[3]).bits);
    }
    CHECK(items_in<std::uint16_t>(y.tensor()) == expected);
  }
}

}  // namespace
}  // namespace kiln::test
