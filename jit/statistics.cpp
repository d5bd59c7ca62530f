#include "jit/statistics.hpp"

#include <atomic>

#include "kiln/jit.hpp"

namespace kiln {
namespace {

std::atomic<std::int64_t> launches = 0;
std::atomic<std::int64_t> variants = 0;
std::atomic<std::int64_t> compiled = 0;
std::atomic<std::int64_t> cache_hits = 0;
std::atomic<double> compiler_seconds = 0;

}  // namespace

void detail::count_launch(std::size_t kernels) {
  launches.fetch_add(static_cast<std::int64_t>(kernels), std::memory_order_relaxed);
}

void detail::count_variant() {
  ++variants;
}

void detail::count_compile(double seconds) {
  compiler_seconds += seconds;
  ++compiled;
}

void detail::count_cache_hit() {
  ++cache_hits;
}

Statistics statistics() {
  Statistics counted;
  counted.launches = launches;
  counted.variants = variants;
  counted.compiled = compiled;
  counted.cache_hits = cache_hits;
  counted.compiler_seconds = compiler_seconds;
  return counted;
}

}  // namespace kiln
