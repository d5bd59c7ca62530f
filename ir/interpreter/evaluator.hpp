// One run of a graph, a node at a time.
#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/interpreter/primitives.hpp"

namespace kiln::ir {

class Evaluator {
 public:
  /// Binds the named dimensions. Throws unless `inputs`, which must outlive it, suit `graph`.
  Evaluator(const Graph& graph, std::span<const HostArray> inputs);

  /// The value of `node`, given those of its operands.
  HostArray evaluate(const Node& node, HostOperands operands);

  /// The first fault met so far.
  const FaultRecord& fault() const { return fault_; }

 private:
  void bind(const Node& input, const HostArray& array);
  std::int64_t value_of(const Index& index) const;
  Sizes values_of(const Indices& indices) const;
  HostArray evaluate_view(const Node& node, const HostArray& source) const;

  std::unordered_map<const Node*, const HostArray*> inputs_;
  std::map<std::string, std::int64_t> dimensions_;
  FaultRecord fault_ = {};
};

/// Gives each node the value `step(node, operands' values)`, and returns those of the outputs.
/// A value is freed after its last use.
template <class Value, class Step>
std::vector<Value> propagate(const Graph& graph, Step step) {
  const std::vector<NodePtr> order = topological_order(graph.outputs);
  std::unordered_map<const Node*, std::int64_t> uses;
  for (const NodePtr& node : order) {
    for (const NodePtr& operand : node->operands) {
      ++uses[operand.get()];
    }
  }
  for (const NodePtr& output : graph.outputs) {
    ++uses[output.get()];
  }

  std::unordered_map<const Node*, Value> values;
  for (const NodePtr& node : order) {
    std::vector<const Value*> operands;
    for (const NodePtr& operand : node->operands) {
      operands.push_back(&values.at(operand.get()));
    }
    values.emplace(node.get(), step(*node, operands));
    for (const NodePtr& operand : node->operands) {
      if (--uses[operand.get()] == 0) {
        values.erase(operand.get());
      }
    }
  }

  std::vector<Value> outputs;
  for (const NodePtr& output : graph.outputs) {
    Value& value = values.at(output.get());
    outputs.push_back(--uses[output.get()] == 0 ? std::move(value) : Value(value));
  }
  return outputs;
}

}  // namespace kiln::ir
