#include "jit/statistics.hpp"

#include <atomic>

#include "jit/kernel_cache.hpp"

namespace kiln {
namespace {

std::atomic<std::int64_t> launches = 0;
std::atomic<std::int64_t> variants = 0;
std::atomic<std::int64_t> bundled_kernels = 0;

}  // namespace

void detail::count_launch(std::size_t kernels) {
  launches.fetch_add(static_cast<std::int64_t>(kernels), std::memory_order_relaxed);
}

void detail::count_variant() {
  variants.fetch_add(1, std::memory_order_relaxed);
}

void detail::count_bundled_kernel() {
  bundled_kernels.fetch_add(1, std::memory_order_relaxed);
}

Statistics statistics() {
  Statistics counted = detail::kernel_statistics();
  counted.launches = launches.load(std::memory_order_relaxed);
  counted.variants = variants.load(std::memory_order_relaxed);
  counted.cache_hits += bundled_kernels.load(std::memory_order_relaxed);
  return counted;
}

}  // namespace kiln
