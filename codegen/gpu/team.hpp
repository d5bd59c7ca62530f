#pragma once

#include <span>

#include "codegen/gpu/row_layout.hpp"
#include "codegen/schedule/reducer.hpp"

namespace kiln::codegen::gpu {

/// The threads that share a row, and how they combine what each has found: by shuffles within a
/// wave, and through shared memory between waves. The order is fixed, so the results are too.
class Team {
 public:
  struct Contribution {
    const Reducer* reducer;
    Partial partial;
  };

  struct Prefix {
    Partial before;  ///< Of the members before this one.
    Partial total;
  };

  /// `rank` is this block's number in its cluster.
  Team(KernelWriter& writer, const RowLayout& layout, ir::Index rank);

  /// This team's number in its block.
  const ir::Index& number() const { return number_; }
  /// This thread's number in the team, counting through the whole cluster.
  const ir::Index& member() const { return member_; }

  /// Which of a chunk's vectors a slot of this thread holds. Each wave has a run of its own.
  ir::Index vector_in_chunk(int slot) const;

  /// Leaves in each contribution that of the whole team.
  void all_reduce(std::span<Contribution> contributions);

  Prefix scan_in_wave(const Reducer& reducer, const Partial& partial);
  /// `wave_total` is the same in all of a wave's members. This may be called in a loop.
  Prefix scan_across_waves(const Reducer& reducer, const Partial& wave_total);

 private:
  bool spans_waves() const { return waves_ != 1 || layout_.cluster > 1; }
  int most_entries() const;

  Partial shuffle(const Partial& partial, Value lane);
  Partial butterfly(const Reducer& reducer, Partial partial, const ir::Index& members);
  std::vector<int> publish(const Partial& partial);
  Partial entry(const std::vector<int>& buffers, const ir::Index& number, int lanes);

  KernelWriter& writer_;
  Builder& builder_;
  const RowLayout& layout_;
  ir::Index rank_;
  ir::Index number_;
  ir::Index member_;
  ir::Index waves_ = 1;  ///< Of this block that the team spans.
  ir::Index wave_;       ///< This thread's, among those.
  ir::Index members_in_wave_;
  ir::Index member_in_wave_;
  Value lane_;
  bool cluster_has_started_ = false;
};

}  // namespace kiln::codegen::gpu
