#include "runtime/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace kiln::runtime {
namespace {

constexpr int kSharesPerThread = 16;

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
  const auto run_share = [&](std::int64_t share, std::int64_t shares) {
    const auto first = static_cast<std::int32_t>(blocks * share / shares);
    const auto end = static_cast<std::int32_t>(blocks * (share + 1) / shares);
    if (first < end) {
      run_exactly(entry, arguments, first, end);
    }
  };
  // Always the whole team, even for few blocks: libgomp ends the threads that a smaller team leaves
  // out, and has to start them again for the next launch.
#pragma omp parallel
  {
    const int shares = omp_get_num_threads() * kSharesPerThread;
    if (blocks < shares) {
      // A thread gets the same blocks each time, and so finds their data in its own cache.
      run_share(omp_get_thread_num(), omp_get_num_threads());
    } else {
      // That much data is in no core's cache, and a slow or busy core should take less of it.
#pragma omp for schedule(dynamic) nowait
      for (int share = 0; share < shares; ++share) {
        run_share(share, shares);
      }
    }
  }
}

}  // namespace kiln::runtime
