#include "ir/graph.hpp"

#include <array>
#include <unordered_set>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace kiln::ir {
namespace {

// Releasing a long chain must not recurse. The outermost call deletes; the calls that this
// triggers only queue their node for it.
void delete_node(const Node* node) {
  static thread_local std::vector<const Node*>* queue = nullptr;
  if (queue != nullptr) {
    queue->push_back(node);
    return;
  }
  std::vector<const Node*> waiting;
  queue = &waiting;
  delete node;
  while (!waiting.empty()) {
    const Node* next = waiting.back();
    waiting.pop_back();
    delete next;
  }
  queue = nullptr;
}

}  // namespace

bool Node::is_view() const {
  return is<Reshape>() || is<Transpose>() || is<Broadcast>() || is<Slice>() || is<Window>();
}

bool Node::is_pointwise() const {
  return is<Elementwise>() || is<OverflowCheck>() || is<ScalarCall>();
}

NodePtr make_node(Op op, DType dtype, Indices shape, std::vector<NodePtr> operands) {
  return {new Node{std::move(op), dtype, std::move(shape), std::move(operands)}, delete_node};
}

std::string_view name_of(ReduceOp op) {
  constexpr std::array<std::string_view, 8> kNames = {"sum", "prod", "max",    "min",
                                                      "any", "all",  "argmax", "argmin"};
  return kNames.at(static_cast<std::size_t>(op));
}

std::string_view name_of(const Node& node) {
  if (const auto* elementwise = node.as<Elementwise>()) {
    return name_of(elementwise->op);
  }
  if (const auto* reduce = node.as<Reduce>()) {
    return name_of(reduce->op);
  }
  constexpr std::array<std::string_view, std::variant_size_v<Op>> kNames = {
      "input",     "constant",       "dim",         "iota",         "elementwise",  "reshape",
      "transpose", "broadcast",      "slice",       "window",       "concatenate",  "reduce",
      "scan",      "gather",         "scatter_add", "update_slice", "argsort",      "matmul",
      "attention", "overflow_check", "scalar_call", "custom_call",  "custom_result"};
  return kNames.at(node.op.index());
}

std::string type_of(const Node& node) {
  return std::string(dtype_name(node.dtype)) + (node.shape.empty() ? "" : to_string(node.shape));
}

std::vector<NodePtr> topological_order(std::span<const NodePtr> roots) {
  struct Visit {
    const NodePtr* node;
    std::size_t next_operand;
  };
  std::vector<NodePtr> order;
  std::unordered_set<const Node*> seen;
  std::vector<Visit> path;
  const auto enter = [&](const NodePtr& node) {
    if (seen.insert(node.get()).second) {
      path.push_back({&node, 0});
    }
    if (std::ssize(seen) > kMaxGraphNodes) {
      fail(ErrorKind::argument, "the program has more than {} operations", kMaxGraphNodes);
    }
  };
  for (const NodePtr& root : roots) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      const NodePtr& node = *visit.node;
      if (visit.next_operand < node->operands.size()) {
        enter(node->operands[visit.next_operand++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace kiln::ir
