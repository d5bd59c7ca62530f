#include "ir/fusion/profit.hpp"

#include <algorithm>

#include "ir/custom.hpp"
#include "ir/domain.hpp"

namespace kiln::ir {
namespace {

// In instructions an element. A GPU can do about 40 in the time that it moves one through memory.
constexpr int kLoadCost = 16;
constexpr int kMaxRecomputation = 64;
constexpr int kMaxBroadcastCost = 48;
constexpr int kCostCeiling = 1 << 16;

constexpr int kMaxUses = 16;
constexpr int kBroadcastFactor = 8;

bool is_read_from_memory(const Node& node) {
  return node.is<Input>() || node.is<ScatterAdd>() || node.is<ArgSort>() ||
         node.is<CustomResult>() || is_anchor(node);
}

bool is_repeated_often(const Index& size, const Index& points) {
  const Index repeats = floor_div(points, size);
  return repeats.constant() ? repeats.offset() >= kBroadcastFactor : repeats * size == points;
}

}  // namespace

ProfitModel::ProfitModel(std::span<const NodePtr> order) {
  profiles_.reserve(order.size());
  for (const NodePtr& node : order) {
    Profile profile;
    if (is_read_from_memory(*node)) {
      profile = {node->shape.empty() ? 1 : kLoadCost, is_anchor(*node) ? node.get() : nullptr};
    } else {
      const auto* elementwise = node->as<Elementwise>();
      profile.cost = elementwise != nullptr ? cost_of(elementwise->op) : 0;
      profile.cost += node->is<ScalarCall>() ? kScalarCallCost : 0;
      const Node* previous = nullptr;
      for (const NodePtr& operand : node->operands) {
        const Profile& upstream = profiles_.at(operand.get());
        profile.cost += operand.get() == previous ? 0 : upstream.cost;
        profile.anchor = profile.anchor != nullptr ? profile.anchor : upstream.anchor;
        previous = operand.get();
      }
      // What is broadcast comes from a cache or a register, or is stored for its own reasons.
      profile.cost = std::min(profile.cost, node->is<Broadcast>() ? 2 : kCostCeiling);
    }
    profiles_.emplace(node.get(), profile);
  }
}

std::string_view ProfitModel::against_recomputing(const Node& node, int uses,
                                                  std::span<const Index> points) const {
  if (node.operands.empty() || node.is_view() || is_anchor(node)) {
    return {};
  }
  const Profile& profile = profiles_.at(&node);
  if (uses > kMaxUses || (uses - 1) * profile.cost > kMaxRecomputation) {
    return "computing it for each of its uses would cost more than storing it";
  }
  // What follows a reduction is computed once a row, and a scalar once a thread.
  const Index size = node.size();
  if (profile.cost > kMaxBroadcastCost && profile.anchor == nullptr && size != 1 &&
      std::ranges::any_of(points,
                          [&](const Index& count) { return is_repeated_often(size, count); })) {
    return "it is costly, and broadcast to a much larger shape";
  }
  return {};
}

bool ProfitModel::schedule_alike(const Node& a, const Node& b) const {
  const Node* first = profiles_.at(&a).anchor;
  const Node* second = profiles_.at(&b).anchor;
  if (first == nullptr || second == nullptr) {
    return true;
  }
  return first->is<Reduce>() && second->is<Reduce>() && first->shape == second->shape &&
         first->operands[0]->shape == second->operands[0]->shape;
}

}  // namespace kiln::ir
