#include "codegen/program/workspace.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace kiln::codegen {
namespace {

using ir::Index;

constexpr std::int64_t kAlignment = 256;
constexpr std::ptrdiff_t kMaxSlotsTried = 64;

// The workspace is a row of slots, each as large as the largest temporary that it ever holds.
class Slots {
 public:
  int take(const Index& bytes) {
    const auto candidates = free_.end() - std::min(std::ssize(free_), kMaxSlotsTried);
    auto best = free_.end();
    for (auto slot = candidates; slot != free_.end(); ++slot) {
      if (is_comparable(sizes_[*slot], bytes) &&
          (best == free_.end() || fits_better(*slot, *best, bytes))) {
        best = slot;
      }
    }
    if (best == free_.end()) {
      sizes_.push_back(bytes);
      return static_cast<int>(sizes_.size()) - 1;
    }
    const int slot = *best;
    free_.erase(best);
    sizes_[slot] = max(sizes_[slot], bytes);
    return slot;
  }

  void release(int slot) { free_.push_back(slot); }

  const std::vector<Index>& sizes() const { return sizes_; }

 private:
  static bool holds(const Index& room, const Index& bytes) {
    return provably_non_negative(room - bytes);
  }
  static bool is_comparable(const Index& a, const Index& b) { return holds(a, b) || holds(b, a); }

  // The smallest slot that is large enough, or else the one that has to grow least.
  bool fits_better(int slot, int other, const Index& bytes) const {
    if (holds(sizes_[other], bytes)) {
      return holds(sizes_[slot], bytes) && holds(sizes_[other], sizes_[slot]);
    }
    return holds(sizes_[slot], sizes_[other]);
  }

  std::vector<Index> sizes_;
  std::vector<int> free_;
};

}  // namespace

Workspace plan_workspace(std::span<const Temporary> temporaries) {
  std::vector<std::size_t> order(temporaries.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t number) { return temporaries[number].last_launch < 0; });
  std::ranges::stable_sort(order, {},
                           [&](std::size_t number) { return temporaries[number].first_launch; });

  Slots slots;
  std::vector<int> slot_of(temporaries.size());
  std::multimap<int, int> live_until;
  for (const std::size_t number : order) {
    const Temporary& temporary = temporaries[number];
    while (!live_until.empty() && live_until.begin()->first < temporary.first_launch) {
      slots.release(live_until.begin()->second);
      live_until.erase(live_until.begin());
    }
    slot_of[number] = slots.take(temporary.bytes);
    live_until.emplace(temporary.last_launch, slot_of[number]);
  }

  Workspace workspace = {.offsets = std::vector<Index>(temporaries.size())};
  std::vector<Index> starts;
  for (const Index& size : slots.sizes()) {
    starts.push_back(workspace.bytes);
    workspace.bytes = workspace.bytes + ceil_div(size, kAlignment) * kAlignment;
  }
  for (const std::size_t number : order) {
    workspace.offsets[number] = starts[slot_of[number]];
  }
  return workspace;
}

}  // namespace kiln::codegen
