#include "ir/fusion/score_nodes.hpp"

#include <algorithm>
#include <vector>

#include "ir/attention.hpp"

namespace kiln::ir {
namespace {

bool needs_no_loop(const Node& node) {
  return node.is_view() || node.is_pointwise() || node.is<Gather>();
}

std::unordered_set<const Node*> functions_of_positions(std::span<const NodePtr> order) {
  std::unordered_set<const Node*> found;
  const auto is_found = [&](const NodePtr& node) { return found.contains(node.get()); };
  for (const NodePtr& node : order) {
    if (node->is<Iota>() ||
        (needs_no_loop(*node) && std::ranges::any_of(node->operands, is_found))) {
      found.insert(node.get());
    }
  }
  return found;
}

}  // namespace

ScoreNodes::ScoreNodes(std::span<const NodePtr> order) {
  if (std::ranges::none_of(order, &Node::is<Attention>)) {
    return;
  }
  const std::unordered_set<const Node*> positional = functions_of_positions(order);
  for (const NodePtr& attention : order) {
    if (!attention->is<Attention>()) {
      continue;
    }
    const NodePtr& product = attention->operands[Attention::kProduct];
    const NodePtr& scores = attention->operands[Attention::kScores];
    following_.insert(product.get());
    for (const NodePtr& step : score_steps(product, scores)) {
      following_.insert(step.get());
    }
    std::vector<const Node*> waiting = {scores.get(), attention->operands[Attention::kMask].get()};
    while (!waiting.empty()) {
      const Node* node = waiting.back();
      waiting.pop_back();
      if (needs_no_loop(*node) && (node->shape == product->shape || positional.contains(node)) &&
          computed_.insert(node).second) {
        for (const NodePtr& operand : node->operands) {
          waiting.push_back(operand.get());
        }
      }
    }
  }
}

}  // namespace kiln::ir
