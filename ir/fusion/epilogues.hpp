// Which nodes belong in a MatMul's kernel, and which of its operands don't.
#pragma once

#include <span>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph.hpp"

namespace kiln::ir {

class Epilogues {
 public:
  /// `order` has operands first.
  explicit Epilogues(std::span<const NodePtr> order);

  /// The MatMul of which `node` is the best value to store, if it must pass through memory: all
  /// that is used of the product flows through `node`, and none of it is narrower on the way.
  const NodePtr* product_ending_at(const Node& node) const;

  /// Whether a MatMul reads `node`, and would gain nothing by computing it. It gains only where
  /// that means reading fewer bytes, as with quantised weights.
  bool is_stored_operand(const Node& node) const { return stored_operands_.contains(&node); }

 private:
  std::unordered_map<const Node*, const NodePtr*> ends_;
  std::unordered_set<const Node*> stored_operands_;
};

}  // namespace kiln::ir
