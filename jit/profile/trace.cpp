// A device is a process of the trace, and a stream is one of its threads.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "kiln/profile.hpp"

namespace kiln {
namespace {

using TraceJson = nlohmann::json;

class TraceWriter {
 public:
  // Slices of one track must not overlap, which rounding alone could make them do.
  void add_slice(const std::string& process, const std::string& track, const std::string& name,
                 double start, double seconds, TraceJson details) {
    const auto [owner, is_new_process] = processes_.try_emplace(process, processes_.size() + 1);
    if (is_new_process) {
      add({{"ph", "M"},
           {"name", "process_name"},
           {"pid", owner->second},
           {"args", {{"name", process}}}});
    }
    const auto [entry, is_new] =
        tracks_.try_emplace({process, track}, Track{tracks_.size() + 1001});
    Track& lane = entry->second;
    if (is_new) {
      add({{"ph", "M"},
           {"name", "thread_name"},
           {"pid", owner->second},
           {"tid", lane.number},
           {"args", {{"name", track}}}});
    }
    const std::int64_t begin = std::max(nanoseconds(start), lane.end);
    lane.end = begin + nanoseconds(seconds);
    add({{"ph", "X"},
         {"name", name},
         {"cat", "kiln"},
         {"pid", owner->second},
         {"tid", lane.number},
         {"ts", static_cast<double>(begin) / 1e3},
         {"dur", static_cast<double>(lane.end - begin) / 1e3},
         {"args", std::move(details)}});
  }

  std::string finish() const {
    return fmt::format("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[{}\n]}}\n", events_);
  }

 private:
  struct Track {
    std::size_t number = 0;
    std::int64_t end = 0;
  };

  static std::int64_t nanoseconds(double seconds) { return std::llround(seconds * 1e9); }

  void add(const TraceJson& event) {
    events_ += events_.empty() ? "\n" : ",\n";
    events_ += event.dump(-1, ' ', false, TraceJson::error_handler_t::replace);
  }

  std::map<std::string, std::size_t> processes_;
  std::map<std::pair<std::string, std::string>, Track> tracks_;
  std::string events_;
};

// Threads that compile, or that share the CPU's stream, really do overlap: each takes a free lane.
class Lanes {
 public:
  std::string name_for(const std::string& name, double start, double seconds) {
    constexpr double kClockNoise = 1e-6;
    std::vector<double>& ends = ends_[name];
    const std::size_t lane =
        std::ranges::find_if(ends, [&](double end) { return end <= start + kClockNoise; }) -
        ends.begin();
    (lane == ends.size() ? ends.emplace_back() : ends[lane]) = start + seconds;
    return lane == 0 ? name : fmt::format("{} ({})", name, lane + 1);
  }

 private:
  std::map<std::string, std::vector<double>> ends_;
};

template <class Item>
std::vector<const Item*> by_start(const std::vector<Item>& items) {
  std::vector<const Item*> sorted;
  for (const Item& item : items) {
    sorted.push_back(&item);
  }
  std::ranges::stable_sort(sorted, {}, &Item::start);
  return sorted;
}

}  // namespace

std::string Profile::to_trace() const {
  TraceWriter writer;
  Lanes lanes;
  for (const ProfiledLaunch* launch : by_start(launches)) {
    writer.add_slice(
        launch->device,
        lanes.name_for(fmt::format("stream {}", launch->stream), launch->start, launch->seconds),
        fmt::format("{}: {}", launch->function, launch->computes), launch->start, launch->seconds,
        {{"kernel", launch->kernel},
         {"schedule", launch->schedule},
         {"bytes", launch->bytes},
         {"operations", launch->operations},
         {"share_of_ceiling", launch->share_of_ceiling()},
         {"blocks", launch->blocks},
         {"threads", launch->threads},
         {"registers", launch->registers},
         {"shared_bytes", launch->shared_bytes}});
  }
  for (const Compilation* compilation : by_start(compilations)) {
    const CompileEvent& event = compilation->event;
    writer.add_slice("host", lanes.name_for("compiler", compilation->start, event.seconds),
                     "compile " + event.kernel, compilation->start, event.seconds,
                     {{"target", event.target}});
  }
  return writer.finish();
}

}  // namespace kiln
