#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "cache/memory_cache.hpp"
#include "tools/service/settings.hpp"

namespace kiln::service {

/// Runs jobs, each in a process of its own and a few at a time. Any thread may use it.
class Workers {
 public:
  explicit Workers(const Settings& settings);

  /// The job's result, or a Refusal. Callers with the same job share one worker.
  std::string run(const std::string& job);

  std::string metrics() const;

 private:
  using Result = std::shared_ptr<const std::string>;

  Result run_in_turn(const std::string& job);
  Result run_now(const std::string& job);
  void relay(const std::string& log);

  const Settings& settings_;
  std::string remote_cache_;  ///< Its address, if there is one.
  cache::MemoryCache<Result> results_;

  std::int64_t most_busy_;
  std::mutex turns_mutex_;
  std::condition_variable turn_ended_;

  std::mutex warnings_mutex_;
  std::set<std::string> warnings_;

  std::atomic<std::int64_t> busy_ = 0;
  std::atomic<std::int64_t> started_ = 0;
  std::atomic<std::int64_t> lost_ = 0;
  std::atomic<std::int64_t> compiled_ = 0;
  std::atomic<std::int64_t> cache_hits_ = 0;
};

}  // namespace kiln::service
