// Which streams may still be using a buffer, worked out on the host alone.
//
// An event after each launch would tell, but costs half a launch. Nor can one be recorded when the
// buffer is released, since a borrowed stream may be gone by then. So a clock ticks at each
// allocation and each wait, and every stream notes when it last had work and when it was last idle.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "base/fork.hpp"
#include "runtime/cuda/api.hpp"

namespace kiln::cuda {

using Tick = std::uint64_t;

/// One stream's part of the timeline.
class Track {
 public:
  explicit Track(std::optional<StreamHandle> lasting_handle) : lasting_handle_(lasting_handle) {}

  /// The stream, if it is sure to exist for good and so may be asked whether it is idle.
  const std::optional<StreamHandle>& lasting_handle() const { return lasting_handle_; }

  /// Call it after submitting the work.
  void note_work(Tick now) { advance(last_work_, now); }

  /// The stream was found idle by a wait that began after `tick` was drawn.
  void note_idle(Tick tick) { advance(idle_at_, tick); }

  Tick last_work() const { return last_work_; }
  bool has_finished(Tick work) const { return work < idle_at_; }

 private:
  static void advance(std::atomic<Tick>& mark, Tick to) {
    for (Tick seen = mark; seen < to && !mark.compare_exchange_weak(seen, to);) {
    }
  }

  std::optional<StreamHandle> lasting_handle_;
  std::atomic<Tick> last_work_ = 0;
  std::atomic<Tick> idle_at_ = 0;
};

/// A stream's work up to some time.
struct Work {
  Track* track = nullptr;
  Tick tick = 0;

  bool has_finished() const { return track->has_finished(tick); }
};

class Timeline {
 public:
  Tick now() const { return now_; }
  Tick tick() { return ++now_; }

  /// It lasts as long as the timeline.
  Track& add_track(std::optional<StreamHandle> lasting_handle) {
    const std::scoped_lock lock(mutex_);
    return tracks_.emplace_back(lasting_handle);
  }

  /// What may still touch a buffer that was allocated at `birth` for the stream `home`. That stream
  /// always counts, since the caller may have put work of its own on it.
  std::vector<Work> work_since(Tick birth, Track& home) {
    std::vector<Work> unfinished = {{&home, now()}};
    const std::scoped_lock lock(mutex_);
    for (Track& track : tracks_) {
      const Work latest = {&track, track.last_work()};
      if (&track != &home && latest.tick >= birth && !latest.has_finished()) {
        unfinished.push_back(latest);
      }
    }
    return unfinished;
  }

  /// Track::note_idle for every stream.
  void note_all_idle(Tick tick) {
    const std::scoped_lock lock(mutex_);
    for (Track& track : tracks_) {
      track.note_idle(tick);
    }
  }

 private:
  std::atomic<Tick> now_ = 1;
  ForkProofMutex mutex_;
  std::deque<Track> tracks_;
};

}  // namespace kiln::cuda
