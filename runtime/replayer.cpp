#include "runtime/replayer.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <string_view>

#include "base/error.hpp"
#include "base/log.hpp"

namespace kiln::runtime {
namespace {

constexpr std::size_t kMostLanes = 32;

/// A graph takes a few kilobytes a kernel, so a long plan gets fewer.
std::size_t most_graphs(std::size_t launches) {
  constexpr std::size_t kNodesKept = 2048;
  return std::clamp<std::size_t>(kNodesKept / launches, 4, 64);
}

bool is_same_launch(const KernelLaunch& a, const KernelLaunch& b) {
  return a.shape.blocks == b.shape.blocks && a.shape.threads == b.shape.threads &&
         a.shape.dynamic_shared_bytes == b.shape.dynamic_shared_bytes &&
         std::ranges::equal(a.arguments, b.arguments);
}

/// A launch with no blocks is left out, so one plan's calls may differ in this.
bool has_same_kernels(const Recording& a, const Recording& b) {
  return std::ranges::equal(a.launches(), b.launches(), [](const auto& one, const auto& other) {
    return one.kernel == other.kernel && one.shape.starts_early == other.shape.starts_early;
  });
}

bool is_mostly_same(const Recording& a, const Recording& b) {
  if (!has_same_kernels(a, b)) {
    return false;
  }
  std::size_t same = 0;
  for (std::size_t i = 0; i < a.launches().size(); ++i) {
    same += is_same_launch(a.launches()[i], b.launches()[i]) ? 1 : 0;
  }
  return 2 * same >= a.launches().size();
}

}  // namespace

void Recording::add(const Kernel& kernel, const LaunchShape& shape,
                    std::span<const std::byte> arguments) {
  if (count_ == launches_.size()) {
    blocks_.resize(count_ + 1);
    launches_.emplace_back();
  }
  blocks_[count_].assign(arguments.begin(), arguments.end());
  launches_[count_] = {&kernel, shape, blocks_[count_]};
  ++count_;
}

void Recording::assign(const Recording& other) {
  clear();
  for (const KernelLaunch& launch : other.launches()) {
    add(*launch.kernel, launch.shape, launch.arguments);
  }
}

std::shared_ptr<Replayer::Lane> Replayer::lane_for(const Stream& stream) {
  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find(lanes_, &stream, &Lane::owner);
  if (found == lanes_.end()) {
    lanes_.resize(std::min(lanes_.size(), kMostLanes - 1));
    lanes_.push_back(std::make_shared<Lane>());
    found = lanes_.end() - 1;
    (*found)->owner = &stream;
  }
  std::rotate(lanes_.begin(), found, found + 1);
  return lanes_.front();
}

const Replayer::Entry* Replayer::Lane::find(std::span<const std::int64_t> key) {
  ++calls;
  hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(key.data()), key.size_bytes()});
  const auto serves = [&](const Entry& entry) {
    return entry.hash == hash && entry.graph && std::ranges::equal(entry.key, key);
  };
  for (const std::unique_ptr<Entry>& entry : entries) {
    if (serves(*entry)) {
      entry->last_call = calls;
      return entry.get();
    }
  }
  return serves(patched) ? &patched : nullptr;
}

void Replayer::Lane::launch_fresh(Stream& stream, Batching batching,
                                  std::span<const std::int64_t> key) {
  if (batching != Batching::graph || graphs_fail || fresh.launches().empty()) {
    stream.launch_together(fresh.launches());
    return;
  }
  Entry* entry = entry_for_fresh();
  missed[misses++ % missed.size()] = hash;
  previous.assign(fresh);
  if (entry == nullptr || !load_fresh(*entry, stream.device())) {
    stream.launch_together(fresh.launches());
    return;
  }
  entry->key.assign(key.begin(), key.end());
  entry->hash = hash;
  entry->last_call = calls;
  entry->graph->launch(stream);
}

Replayer::Entry* Replayer::Lane::entry_for_fresh() {
  if (std::ranges::find(missed, hash) != missed.end()) {
    if (entries.size() < most_graphs(fresh.launches().size())) {
      return entries.emplace_back(std::make_unique<Entry>()).get();
    }
    // One that is still in use stays, or a cycle of too many keys would rebuild at every call.
    Entry& oldest = **std::ranges::min_element(entries, {}, &Entry::last_call);
    if (calls - oldest.last_call > 2 * kKeysRemembered) {
      return &oldest;
    }
  }
  return is_mostly_same(previous, fresh) ? &patched : nullptr;
}

bool Replayer::Lane::load_fresh(Entry& entry, Device& device) {
  entry.key.clear();
  // Until it is put back, a failure leaves no graph that differs from its recording.
  std::unique_ptr<LaunchGraph> graph = std::move(entry.graph);
  try {
    if (graph && has_same_kernels(entry.recording, fresh)) {
      for (std::size_t i = 0; i < fresh.launches().size(); ++i) {
        if (!is_same_launch(entry.recording.launches()[i], fresh.launches()[i])) {
          graph->update(i, fresh.launches()[i]);
        }
      }
    } else {
      graph = device.make_graph(fresh.launches());
    }
  } catch (const Error& error) {
    graphs_fail = true;
    logging::warn_once("graphs on " + device.name(),
                       "{}; the plan's kernels are launched one by one", error.what());
    return false;
  }
  entry.recording.assign(fresh);
  entry.graph = std::move(graph);
  return true;
}

}  // namespace kiln::runtime
