#include "ir/fusion/group_graph.hpp"

#include <algorithm>
#include <queue>
#include <utility>

#include "base/error.hpp"

namespace kiln::ir {
namespace {

constexpr std::size_t kMaxGroupsSearched = 256;

void rewrite_position(Indices& position, std::span<const Index> variables,
                      std::span<const Index> values) {
  for (Index& index : position) {
    index = substitute(index, variables, values);
  }
}

}  // namespace

GrowingGroup& GroupGraph::add_group() {
  GrowingGroup& group = groups_.emplace_back();
  group.number = static_cast<int>(groups_.size()) - 1;
  return group;
}

std::vector<GrowingGroup*> GroupGraph::recent(int count) {
  std::vector<GrowingGroup*> found;
  for (auto group = groups_.rbegin(); group != groups_.rend() && count-- > 0; ++group) {
    if (group->merged_into == nullptr) {
      found.push_back(&*group);
    }
  }
  return found;
}

void GroupGraph::add_use(const Node& node, Use use) {
  // A constant is part of every kernel that uses it, so there is nothing to decide.
  if (node.is<Constant>()) {
    return;
  }
  std::vector<Use>& uses = uses_[&node];
  if (use.group->needed.insert(&node).second ||
      std::find(uses.rbegin(), uses.rend(), use) == uses.rend()) {
    uses.push_back(std::move(use));
  }
}

std::vector<GrowingGroup*> GroupGraph::users_of(const Node& node) {
  std::vector<GrowingGroup*> users;
  for (const Use& use : uses_of(node)) {
    users.push_back(use.group);
  }
  std::ranges::sort(users, std::greater(), &GrowingGroup::number);
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

std::vector<Use> GroupGraph::take_uses(const Node& node) {
  std::vector<Use> uses = std::move(uses_of(node));
  uses_.erase(&node);
  for (const Use& use : uses) {
    use.group->needed.erase(&node);
  }
  return uses;
}

void GroupGraph::rewrite(GrowingGroup& group, std::span<const Index> variables,
                         std::span<const Index> values) {
  for (Group::Write& write : group.writes) {
    rewrite_position(write.position, variables, values);
  }
  for (const Node* node : group.needed) {
    for (Use& use : uses_of(*node)) {
      if (use.group == &group) {
        rewrite_position(use.position, variables, values);
      }
    }
  }
}

void GroupGraph::merge(GrowingGroup& from, GrowingGroup& into) {
  for (const Node* node : std::exchange(from.needed, {})) {
    for (Use& use : std::exchange(uses_of(*node), {})) {
      use.group = use.group == &from ? &into : use.group;
      add_use(*node, std::move(use));
    }
  }
  into.writes.insert(into.writes.end(), from.writes.begin(), from.writes.end());
  into.later.insert(into.later.end(), from.later.begin(), from.later.end());
  into.members.merge(from.members);
  into.steps += from.steps;
  into.anchors += from.anchors;
  into.tensors += from.tensors;
  from.later.clear();
  from.merged_into = &into;
}

GrowingGroup* GroupGraph::survivor(GrowingGroup* group) {
  while (group->merged_into != nullptr) {
    group = group->merged_into;
  }
  return group;
}

bool GroupGraph::must_precede(const GrowingGroup& first, const GrowingGroup& second) {
  std::unordered_set<const GrowingGroup*> seen;
  std::vector<const GrowingGroup*> waiting = {&first};
  while (!waiting.empty()) {
    const GrowingGroup* group = waiting.back();
    waiting.pop_back();
    for (GrowingGroup* edge : group->later) {
      const GrowingGroup* next = survivor(edge);
      if (next == &second || seen.size() > kMaxGroupsSearched) {
        return true;
      }
      if (seen.insert(next).second) {
        waiting.push_back(next);
      }
    }
  }
  return false;
}

// Groups were made from the outputs backwards, so newest first is the program's own order.
std::vector<Group> GroupGraph::in_running_order() && {
  std::vector<int> waiting_for(groups_.size());
  for (const GrowingGroup& group : groups_) {
    for (GrowingGroup* later : group.later) {
      ++waiting_for[survivor(later)->number];
    }
  }
  std::priority_queue<int> ready;
  for (const GrowingGroup& group : groups_) {
    if (group.merged_into == nullptr && waiting_for[group.number] == 0) {
      ready.push(group.number);
    }
  }
  std::vector<Group> order;
  while (!ready.empty()) {
    GrowingGroup& group = groups_[ready.top()];
    ready.pop();
    for (GrowingGroup* later : group.later) {
      if (--waiting_for[survivor(later)->number] == 0) {
        ready.push(survivor(later)->number);
      }
    }
    order.push_back(std::move(static_cast<Group&>(group)));
  }
  ensure(std::ranges::count(waiting_for, 0) == std::ssize(waiting_for), "fusion made a cycle");
  return order;
}

}  // namespace kiln::ir
