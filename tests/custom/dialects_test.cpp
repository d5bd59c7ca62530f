// What belongs to one vendor, or to the emulator alone.
#include <doctest/doctest.h>

#include <numeric>

#include "embedded/custom.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/kernel_state.hpp"
#include "jit/custom/signature.hpp"
#include "tests/conformance/custom_kernels.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/kernel_parameters.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view kToolkitSource = R"(
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cstdint>
#include <cub/block/block_scan.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <limits>
#include <type_traits>

namespace cg = cooperative_groups;

__global__ void scan(const __half* x, std::int64_t* sums, __nv_bfloat16* tiles) {
  static_assert(std::is_signed_v<std::int32_t> && std::numeric_limits<int>::max() == INT32_MAX);
  static_assert(sizeof(std::size_t) == 8 && INFINITY > FLT_MAX && NAN != NAN);
  using Scan = cub::BlockScan<int, 128>;
  __shared__ Scan::TempStorage storage;
  const int own = __half2int_rn(x[threadIdx.x]);
  int sum;
  Scan(storage).InclusiveSum(own, sum);
  sums[threadIdx.x] = sum;
  const auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  tiles[threadIdx.x] = __float2bfloat16(cg::reduce(tile, own, cg::plus<int>()));
})";

TEST_CASE("CUDA with the toolkit's headers and CUB compiles unchanged") {
  const Device& device = device_under_test();
  if (!has_compiler(parse_target("sm_90a"))) {
    return;
  }
  if (detail::nvrtc_compiler().toolkit_folders().empty()) {
    return skip("the CUDA toolkit's headers are not installed");
  }
  const Kernel kernel = Kernel::parse(kToolkitSource);
  CHECK(custom::describe_parameters(parameters_of(kernel, "sm_90a")) ==
        "(const f16* x, i64* sums, bf16* tiles)");

  // Without a cubin, the parameters are read from the PTX.
  const auto image = detail::KernelAccess::state(kernel).image(parse_target("sm_90a"));
  CHECK(custom::read_signature({.portable = image->binary.portable}) ==
        custom::read_signature(image->binary));

  if (!device.name().starts_with("cuda")) {
    return skip("needs a GPU");
  }
  const auto sums = GuardedTensor::poisoned(i64, {128});
  const auto tiles = GuardedTensor::poisoned(bf16, {128});
  kernel.launch({1, 128}, {upload(filled(f16, {128}, 1)), sums.tensor(), tiles.tensor()});
  std::vector<std::int64_t> expected(128);
  std::iota(expected.begin(), expected.end(), 1);
  CHECK(items_in<std::int64_t>(sums.tensor()) == expected);
  CHECK(tiles.tensor().to_bytes() == upload(filled(bf16, {128}, 16)).to_bytes());
}

TEST_CASE("the containers' own kernels compile with NVRTC") {
  if (has_compiler(parse_target("sm_90a"))) {
    for (const char* name : {"sequence_call<Item<u16, 6, 2>, false>", "table_call<u32, void>",
                             "table_call<u64, Item<u32, 4, 4>>"}) {
      CHECK(parameters_of(Kernel::parse(embedded::custom_container_calls, name), "sm_90a").size() ==
            6);
    }
  }
}

TEST_CASE("parts of a warp shuffle and vote by CUDA's masks") {
  const Device device =
      device_under_test().name().starts_with("cuda") ? device_under_test() : Device("emu:sm_80");
  const Kernel kernel = Kernel::parse(R"(
    __global__ void parts(kiln::View<int, 2> out) {
      const int lane = threadIdx.x;
      const unsigned low = __ballot_sync(~0u, lane < 8);
      if (lane >= 24) return;
      if (lane < 8) {
        out(lane, 0) = __shfl_xor_sync(low, lane, 7);
        out(lane, 1) = __all_sync(low, lane < 8) + 2 * __any_sync(low, lane > 8);
      } else {
        out(lane, 0) = __shfl_down_sync(0xffff00, lane, 3, 8);
        out(lane, 1) = __shfl_up_sync(0xffff00, lane, 1, 4) + 100 * __shfl_sync(0xffff00, lane, 1, 8);
      }
      __syncwarp(0xffffff);
    })");
  const Tensor out = upload(filled(i32, {24, 2}, -1), device);
  kernel.launch({1, 32}, {out});
  std::vector<int> expected;
  for (int lane = 0; lane < 24; ++lane) {
    const int down = lane % 8 < 5 ? lane + 3 : lane;
    const int up = lane % 4 > 0 ? lane - 1 : lane;
    expected.insert(expected.end(),
                    {lane < 8 ? 7 - lane : down, lane < 8 ? 1 : up + 100 * (lane / 8 * 8 + 1)});
  }
  CHECK(items_in<int>(out) == expected);
}

TEST_CASE("the emulator catches a user's mistakes, and stays usable") {
  use_temporary_cache();
  const Kernel kernel = Kernel::parse(R"(#include <cassert>
    template <class T> __device__ T& shared() { __shared__ T value; return value; }
    __global__ void wrong(int mistake, kiln::Span<int> x) {
      extern __shared__ int dynamic[];
      assert(mistake != 3);
      if (mistake == 1) x[x.size()] = 0;
      if (mistake == 2 && threadIdx.x < 4) __syncwarp();
      __syncthreads();
      x[0] = shared<int>();
      x[1] = dynamic[1];
      __syncthreads();
      shared<int>() = dynamic[1] = 5;
    })");
  const Tensor x = upload(filled(i32, {2}, 0), Device("emu:sm_80"));
  const auto launch = [&](int mistake) { kernel.launch({2, 32, 8}, {mistake, x}); };
  check_fails(ErrorKind::fault, "out-of-bounds access of 4 bytes at byte 8", [&] { launch(1); });
  check_fails(ErrorKind::fault, "mask 0xffffffff reach the shuffle or vote on line 7",
              [&] { launch(2); });
  check_fails(ErrorKind::fault, "kernel.cu:5: assertion failed: mistake != 3", [&] { launch(3); });
  launch(0);
  CHECK(items_in<int>(x) == std::vector{-1, -1});
}

}  // namespace
}  // namespace kiln::test
