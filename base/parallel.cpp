#include "base/parallel.hpp"

#include <atomic>
#include <future>
#include <thread>

namespace kiln {

void run_in_parallel(const std::vector<std::function<void()>>& tasks) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    try {
      for (std::size_t task = next++; task < tasks.size(); task = next++) {
        tasks[task]();
      }
    } catch (...) {
      next = tasks.size();
      throw;
    }
  };
  // A future's destructor waits, so no helper outlives this call, even if it throws.
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < tasks.size() &&
         helpers.size() + 1 < std::thread::hardware_concurrency()) {
    helpers.push_back(std::async(work));
  }
  work();
  for (std::future<void>& helper : helpers) {
    helper.get();
  }
}

}  // namespace kiln
