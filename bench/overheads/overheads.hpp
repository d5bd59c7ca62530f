// The benchmarks of Kiln's costs on the host. Each prints its own figures.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

#include "base/dtype.hpp"
#include "kiln/kiln.hpp"

namespace kiln::bench {

/// These two make the same calls. The second needs a new process, and the first one's disk cache.
void first_calls_compiling(const Device& device);
void first_calls_from_disk(const Device& device);

/// Likewise, the second opens the bundle that the first has written.
void bundle_against_jit(const Device& device);
void bundle_first_call(const Device& device);

void warm_launches(const Device& device);
void plans_of_many_kernels(const Device& device);

/// The first compiles nothing, so an emulated device serves to time a GPU's target.
void large_graphs(const Device& device);
void large_compiles(const Device& device);

/// For Hopper, whatever the device is.
void matmul_compiles(const Device& device);

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

inline Tensor zero_tensor(const Shape& shape, DType dtype, const Device& device) {
  const std::vector<std::byte> bytes(
      storage_bytes(dtype, Tensor::empty(shape, dtype, device).size()));
  return Tensor::from_bytes(bytes, shape, dtype, device);
}

}  // namespace kiln::bench
