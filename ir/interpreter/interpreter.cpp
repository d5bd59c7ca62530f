#include "ir/interpreter/interpreter.hpp"

#include "ir/interpreter/evaluator.hpp"

namespace kiln::ir {

Interpretation interpret(const Graph& graph, std::span<const HostArray> inputs) {
  Evaluator evaluator(graph, inputs);
  const auto evaluate = [&](const Node& node, HostOperands operands) {
    return evaluator.evaluate(node, operands);
  };
  return {propagate<HostArray>(graph, evaluate), evaluator.fault()};
}

}  // namespace kiln::ir
