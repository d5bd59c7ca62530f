// Which nodes belong in an Attention's kernel, whatever computing them there costs.
#pragma once

#include <span>
#include <unordered_set>

#include "ir/graph.hpp"

namespace kiln::ir {

class ScoreNodes {
 public:
  /// `order` has operands first. Only its Attention may use a product or what follows from it.
  explicit ScoreNodes(std::span<const NodePtr> order);

  /// Whether `node` is an Attention's product, or on the way from there to its scores.
  bool follows_product(const Node& node) const { return following_.contains(&node); }

  /// Whether `node` is part of a mask or a score, and either as large as the scores or a function
  /// of positions. Storing that would defeat the kernel, or hide which blocks it can skip.
  bool is_better_computed(const Node& node) const { return computed_.contains(&node); }

 private:
  std::unordered_set<const Node*> following_;
  std::unordered_set<const Node*> computed_;
};

}  // namespace kiln::ir
