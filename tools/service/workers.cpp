#include "tools/service/workers.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <thread>

#include "base/byte_size.hpp"
#include "base/url.hpp"
#include "cache/outage.hpp"
#include "kiln/options.hpp"
#include "tools/service/jobs.hpp"
#include "tools/service/metrics.hpp"
#include "tools/service/refusal.hpp"
#include "tools/service/worker_process.hpp"

namespace kiln::service {
namespace {

constexpr std::size_t kResultsKept = 64;
constexpr std::size_t kLargestResultKept = std::size_t{2} << 20;
constexpr std::size_t kWarningsRemembered = 256;

/// A worker died, which need not be its job's fault.
class WorkerLost : public Refusal {
 public:
  explicit WorkerLost(const std::string& reason) : Refusal(kServerError, reason) {}
};

std::string remote_cache_address() {
  const std::string url = *options().remote_cache;
  return url.empty() ? "" : parse_redis_url(url).address();
}

}  // namespace

Workers::Workers(const Settings& settings)
    : settings_(settings),
      remote_cache_(remote_cache_address()),
      results_(kResultsKept),
      most_busy_(settings.workers > 0 ? settings.workers
                                      : std::max(1U, std::thread::hardware_concurrency())) {}

std::string Workers::run(const std::string& job) {
  const cache::Key key = cache::Key::of(std::array<std::string_view, 1>{job});
  bool is_own = false;
  const auto get = [&] {
    return results_.get(key, [&] {
      is_own = true;
      return run_in_turn(job);
    });
  };
  Result result;
  try {
    result = get();
  } catch (const WorkerLost&) {
    if (is_own) {
      throw;
    }
    result = get();
  }
  // Kernel source may include files, which may change.
  if (result->size() > kLargestResultKept || settings_.allow_kernel_source) {
    results_.erase(key);
  }
  return *result;
}

Workers::Result Workers::run_in_turn(const std::string& job) {
  std::unique_lock lock(turns_mutex_);
  if (!turn_ended_.wait_for(lock, settings_.compile_time, [this] { return busy_ < most_busy_; })) {
    refuse(kUnavailable, "no worker came free in {} s (--workers)", settings_.compile_time.count());
  }
  ++busy_;
  lock.unlock();
  const std::unique_ptr<Workers, void (*)(Workers*)> turn(this, [](Workers* self) {
    const std::scoped_lock ending(self->turns_mutex_);
    --self->busy_;
    self->turn_ended_.notify_one();
  });
  return run_now(job);
}

Workers::Result Workers::run_now(const std::string& job) {
  ++started_;
  const WorkerEnd end = run_worker(job, settings_, cache::outage_of(remote_cache_).empty());
  relay(end.log);
  if (end.timed_out) {
    ++lost_;
    refuse(kUnprocessable, "compiling took longer than {} s (--compile-seconds)",
           settings_.compile_time.count());
  }
  Outcome outcome;
  try {
    outcome = decode_outcome(end.outcome);
  } catch (const std::exception&) {
    ++lost_;
    throw WorkerLost(fmt::format(
        "the worker {}; it was killed, crashed, or needed more than {} of memory "
        "(--compile-memory)",
        end.signal != 0 ? fmt::format("ended with signal {}", end.signal) : "gave no answer",
        format_byte_size(settings_.compile_memory)));
  }
  compiled_ += outcome.compiled;
  cache_hits_ += outcome.cache_hits;
  if (!outcome.remote_outage.empty()) {
    cache::note_outage(remote_cache_, outcome.remote_outage);
  }
  if (outcome.status != 200) {
    throw Refusal(outcome.status, outcome.body);
  }
  return std::make_shared<const std::string>(std::move(outcome.body));
}

/// What a process warns of once, the service would otherwise warn of once for each worker.
void Workers::relay(const std::string& log) {
  std::istringstream lines(log);
  const std::scoped_lock lock(warnings_mutex_);
  for (std::string line; std::getline(lines, line);) {
    if (warnings_.size() == kWarningsRemembered) {
      warnings_.clear();
    }
    if (!line.starts_with("kiln: warning: ") || warnings_.insert(line).second) {
      static_cast<void>(std::fprintf(stderr, "%s\n", line.c_str()));
    }
  }
}

std::string Workers::metrics() const {
  return metric_text("kiln_workers_busy", "Workers that are running.", busy_) +
         metric_text("kiln_workers_started_total", "Workers started, one for each job.", started_) +
         metric_text("kiln_workers_lost_total", "Workers that died or ran out of time.", lost_) +
         metric_text("kiln_compiled_total", "Kernels that workers compiled.", compiled_) +
         metric_text("kiln_cache_hits_total", "Kernels that workers found in a cache.",
                     cache_hits_);
}

}  // namespace kiln::service
