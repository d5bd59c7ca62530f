#include "runtime/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace kiln::runtime {
namespace {

/// OpenMP's threads don't survive a fork, and a child that asks for them waits for ever.
std::atomic<bool> forked = false;

/// Runs with denormals kept and rounding to nearest, whatever the host program has set in this
/// thread. Otherwise a result would depend on which thread computed it.
void run_exactly(CpuEntry entry, const std::byte* arguments, std::int32_t first, std::int32_t end) {
#if defined(__x86_64__)
  constexpr unsigned kStatusFlags = 0x3f;
  constexpr unsigned kDefaultControl = 0x1f80;
  const unsigned callers = _mm_getcsr();
  if ((callers & ~kStatusFlags) != kDefaultControl) {
    _mm_setcsr(kDefaultControl);
    entry(arguments, first, end);
    _mm_setcsr(callers);
    return;
  }
#endif
  entry(arguments, first, end);
}

}  // namespace

int cpu_threads() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return forked ? 1 : omp_get_max_threads();
}

void run_blocks(CpuEntry entry, const std::byte* arguments, std::int32_t blocks) {
  if (blocks <= 1 || cpu_threads() == 1) {
    run_exactly(entry, arguments, 0, blocks);
    return;
  }
  // Always the whole team, even for few blocks: libgomp ends the threads that a smaller team leaves
  // out, and has to start them again for the next launch.
#pragma omp parallel
  {
    const std::int64_t thread = omp_get_thread_num();
    const std::int64_t threads = omp_get_num_threads();
    const auto first = static_cast<std::int32_t>(blocks * thread / threads);
    const auto end = static_cast<std::int32_t>(blocks * (thread + 1) / threads);
    if (first < end) {
      run_exactly(entry, arguments, first, end);
    }
  }
}

}  // namespace kiln::runtime
