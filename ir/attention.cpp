#include "ir/attention.hpp"

#include <algorithm>
#include <unordered_map>

namespace kiln::ir {

std::vector<NodePtr> score_steps(const NodePtr& product, const NodePtr& scores) {
  std::vector<NodePtr> steps;
  std::unordered_map<const Node*, bool> follows_product = {{product.get(), true}};
  const auto is_new = [&](const NodePtr& node) { return !follows_product.contains(node.get()); };
  const auto follows = [&](const NodePtr& node) { return follows_product.at(node.get()); };
  std::vector<NodePtr> path;
  if (is_new(scores)) {
    path.push_back(scores);
  }
  while (!path.empty()) {
    const NodePtr node = path.back();
    const bool is_step = node->is_pointwise() && node->shape == product->shape;
    if (const auto next = std::ranges::find_if(node->operands, is_new);
        is_step && next != node->operands.end()) {
      path.push_back(*next);
      continue;
    }
    follows_product[node.get()] = is_step && std::ranges::any_of(node->operands, follows);
    if (follows(node)) {
      steps.push_back(node);
    }
    path.pop_back();
  }
  return steps;
}

}  // namespace kiln::ir
