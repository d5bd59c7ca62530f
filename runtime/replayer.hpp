// Gives a stream a plan's launches all at once, and as a ready graph when they are repeated.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/device.hpp"

namespace kiln::runtime {

/// Launches with their own copies of the argument blocks. Filling it again allocates nothing.
class Recording {
 public:
  void clear() { count_ = 0; }
  void add(const Kernel& kernel, const LaunchShape& shape, std::span<const std::byte> arguments);
  void assign(const Recording& other);

  std::span<const KernelLaunch> launches() const { return std::span(launches_).first(count_); }

 private:
  std::vector<KernelLaunch> launches_;
  std::vector<std::vector<std::byte>> blocks_;
  std::size_t count_ = 0;
};

/// One plan's graphs, for each stream that runs it. A call is known by its key: all the numbers
/// that its launches depend on.
///
/// - A key that comes again gets a graph of its own, and from then on costs one driver call.
/// - A new key whose launches mostly equal the last new key's patches one graph kept for that.
/// - Any other is launched plainly, since patching a kernel costs about as much as launching it.
///
/// The kernels, and what shapes point to, must outlive it. Any thread may use it.
class Replayer {
 public:
  /// `record(recording)` adds the launches, and is called only if they are not at hand.
  /// Returns how many kernels were launched.
  template <class Record>
  std::size_t launch(Stream& stream, Batching batching, std::span<const std::int64_t> key,
                     const Record& record) {
    const std::shared_ptr<Lane> lane = lane_for(stream);
    const std::scoped_lock lock(lane->mutex);
    if (const Entry* ready = lane->find(key)) {
      ready->graph->launch(stream);
      return ready->recording.launches().size();
    }
    lane->fresh.clear();
    record(lane->fresh);
    lane->launch_fresh(stream, batching, key);
    return lane->fresh.launches().size();
  }

 private:
  struct Entry {
    std::uint64_t hash = 0;
    std::vector<std::int64_t> key;  ///< Empty while it serves no call.
    Recording recording;            ///< What `graph` holds.
    std::unique_ptr<LaunchGraph> graph;
    std::uint64_t last_call = 0;
  };

  /// A graph never overlaps itself, so streams that shared one would wait for each other.
  struct Lane {
    static constexpr std::size_t kKeysRemembered = 64;

    /// Begins a call. Null if no graph serves it.
    const Entry* find(std::span<const std::int64_t> key);
    void launch_fresh(Stream& stream, Batching batching, std::span<const std::int64_t> key);
    Entry* entry_for_fresh();
    bool load_fresh(Entry& entry, Device& device);

    const Stream* owner = nullptr;
    std::mutex mutex;
    std::uint64_t calls = 0;
    std::uint64_t hash = 0;  ///< Of the call at hand.
    Recording fresh;
    Recording previous;  ///< Of the last key that was not at hand.
    std::array<std::uint64_t, kKeysRemembered> missed = {};
    std::size_t misses = 0;
    Entry patched;
    std::vector<std::unique_ptr<Entry>> entries;
    bool graphs_fail = false;
  };

  std::shared_ptr<Lane> lane_for(const Stream& stream);

  std::mutex mutex_;
  std::vector<std::shared_ptr<Lane>> lanes_;  ///< The latest used first.
};

}  // namespace kiln::runtime
