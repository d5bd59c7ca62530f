// The groups while they grow: what each still needs, and which must run before which.
#pragma once

#include <deque>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/fusion/fusion.hpp"

namespace kiln::ir {

struct GrowingGroup : Group {
  int number = 0;
  int steps = 0;  ///< Nodes computed, each counted once for each position.
  int anchors = 0;
  int tensors = 0;                         ///< Buffers read or written so far.
  std::unordered_set<const Node*> needed;  ///< Nodes that it uses and that are not yet placed.
  std::vector<GrowingGroup*> later;        ///< Groups that must run after it.
  GrowingGroup* merged_into = nullptr;
};

/// A group's need of a node at one position.
struct Use {
  GrowingGroup* group;
  Indices position;
  int condition = 0;  ///< Not 0 if the position is valid only at some points, such as in a Concat.

  friend bool operator==(const Use&, const Use&) = default;
};

class GroupGraph {
 public:
  GrowingGroup& add_group();

  /// The newest groups, newest first.
  std::vector<GrowingGroup*> recent(int count);

  void add_use(const Node& node, Use use);
  std::vector<Use>& uses_of(const Node& node) { return uses_[&node]; }
  /// The distinct groups among the uses.
  std::vector<GrowingGroup*> users_of(const Node& node);
  /// Hands over the uses of a node that is being placed.
  std::vector<Use> take_uses(const Node& node);

  /// Replaces variables in the group's writes and pending uses.
  void rewrite(GrowingGroup& group, std::span<const Index> variables,
               std::span<const Index> values);

  /// Moves everything of `from`, already rewritten to the axes of `into`, over to it.
  void merge(GrowingGroup& from, GrowingGroup& into);

  /// The group that `group` has become part of, or itself.
  static GrowingGroup* survivor(GrowingGroup* group);

  /// Whether `first` has to run before `second`. The search is bounded, and says yes if it gives
  /// up.
  static bool must_precede(const GrowingGroup& first, const GrowingGroup& second);

  std::vector<Group> in_running_order() &&;

 private:
  std::deque<GrowingGroup> groups_;
  std::unordered_map<const Node*, std::vector<Use>> uses_;
};

}  // namespace kiln::ir
