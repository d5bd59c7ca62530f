#include "codegen/prepare.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "ir/attention.hpp"
#include "ir/fusion/fusion.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;
using ir::Index;
using ir::make_node;
using ir::Node;
using ir::NodePtr;

bool is_empty(const NodePtr& node) {
  return node->size() == 0;
}

NodePtr constant(Scalar value) {
  return make_node(ir::Constant{value}, value.dtype, {});
}

NodePtr zeros(DType dtype, const ir::Indices& shape) {
  return make_node(ir::Broadcast{}, dtype, shape, {constant({dtype, 0})});
}

// A tree of concatenations, none of which has too many operands for one kernel.
NodePtr concatenate(std::vector<NodePtr> pieces, int axis) {
  std::erase_if(pieces, is_empty);
  while (pieces.size() > 1) {
    std::vector<NodePtr> parents;
    for (auto first = pieces.begin(); first != pieces.end();) {
      const auto last = first + std::min<std::ptrdiff_t>(pieces.end() - first, ir::kMaxOperands);
      ir::Indices shape = (*first)->shape;
      std::for_each(first + 1, last,
                    [&](const NodePtr& piece) { shape[axis] = shape[axis] + piece->shape[axis]; });
      parents.push_back(last - first == 1
                            ? *first
                            : make_node(ir::Concat{axis}, (*first)->dtype, shape, {first, last}));
      first = last;
    }
    pieces = std::move(parents);
  }
  return pieces.front();
}

// The bytes of an i4 tensor, two elements each, so that no two threads write one byte.
NodePtr packed(const NodePtr& node) {
  const Index bytes = ceil_div(node->size(), 2);
  const auto on_bytes = [&](ElementOp op, NodePtr a, NodePtr b) {
    return make_node(ir::Elementwise{op}, u8, {bytes}, {std::move(a), std::move(b)});
  };
  const NodePtr flat = make_node(ir::Reshape{}, i4, {node->size()}, {node});
  const NodePtr wide = make_node(ir::Elementwise{ElementOp::cast}, u8, flat->shape, {flat});
  const NodePtr padded = concatenate({wide, zeros(u8, {1})}, 0);
  const auto every_other = [&](int first) {
    return make_node(ir::Slice{{first}, {2}}, u8, {bytes}, {padded});
  };
  return on_bytes(ElementOp::bit_or,
                  on_bytes(ElementOp::bit_and, every_other(0), constant({u8, 0xF})),
                  on_bytes(ElementOp::shift_left, every_other(1), constant({u8, 4})));
}

// A MatMul that sums just one term.
NodePtr outer_product(const Node& product, std::vector<NodePtr> operands) {
  for (NodePtr& operand : operands) {
    operand = make_node(ir::Elementwise{ElementOp::cast}, product.dtype, operand->shape, {operand});
    operand = make_node(ir::Broadcast{}, product.dtype, product.shape, {operand});
  }
  return make_node(ir::Elementwise{ElementOp::multiply}, product.dtype, product.shape,
                   std::move(operands));
}

// An Attention with a product and scores of its own, which nothing else can then ask to have
// stored.
NodePtr with_own_scores(const Node& attention,
                        const std::function<NodePtr(const NodePtr&)>& replaced) {
  const NodePtr& product = attention.operands[ir::Attention::kProduct];
  if (attention.size() == 0 || is_empty(product)) {
    return zeros(attention.dtype, attention.shape);
  }
  std::unordered_map<const Node*, NodePtr> copies;
  const auto copy_of = [&](const Node& node) {
    std::vector<NodePtr> operands;
    for (const NodePtr& operand : node.operands) {
      const auto found = copies.find(operand.get());
      operands.push_back(found != copies.end() ? found->second : replaced(operand));
    }
    return make_node(node.op, node.dtype, node.shape, std::move(operands));
  };
  // Heads with no elements are given one, which is zero.
  for (int number = 0; number < 2 && is_empty(product->operands[0]); ++number) {
    ir::Indices shape = product->operands[number]->shape;
    shape[shape.size() - 1 - number] = 1;
    copies[product->operands[number].get()] = zeros(attention.dtype, shape);
  }
  copies[product.get()] = copy_of(*product);
  for (const NodePtr& step : score_steps(product, attention.operands[ir::Attention::kScores])) {
    copies[step.get()] = copy_of(*step);
  }
  return copy_of(attention);
}

NodePtr rewritten(const NodePtr& node, std::vector<NodePtr> operands) {
  // Nothing reads an empty value, so what it is computed from does not matter.
  if (is_empty(node) || (node->is<ir::MatMul>() && is_empty(operands[0]))) {
    return zeros(node->dtype, node->shape);
  }
  if (node->is<ir::MatMul>() && operands[0]->shape.back() == 1) {
    return outer_product(*node, std::move(operands));
  }
  const auto* concat = node->as<ir::Concat>();
  if (concat != nullptr &&
      (std::ssize(operands) > ir::kMaxOperands || std::ranges::any_of(operands, is_empty))) {
    return concatenate(std::move(operands), concat->axis);
  }
  if ((node->is<ir::ScatterAdd>() || node->is<ir::UpdateSlice>()) && is_empty(operands[1])) {
    return operands[0];
  }
  return operands == node->operands
             ? node
             : make_node(node->op, node->dtype, node->shape, std::move(operands));
}

}  // namespace

std::vector<NodePtr> prepare_outputs(const ir::Graph& graph) {
  std::unordered_map<const Node*, NodePtr> replacements;
  const auto replaced = [&](const NodePtr& node) {
    const auto found = replacements.find(node.get());
    return found == replacements.end() ? node : found->second;
  };
  for (const NodePtr& node : topological_order(graph.outputs)) {
    if (node->is<ir::Attention>()) {
      replacements.emplace(node.get(), with_own_scores(*node, replaced));
      continue;
    }
    std::vector<NodePtr> operands;
    std::ranges::transform(node->operands, std::back_inserter(operands), replaced);
    if (NodePtr result = rewritten(node, std::move(operands)); result != node) {
      replacements.emplace(node.get(), std::move(result));
    }
  }
  std::vector<NodePtr> outputs;
  for (const NodePtr& original : graph.outputs) {
    NodePtr output = replaced(original);
    while (output->is<ir::Reshape>()) {
      output = output->operands[0];
    }
    if (is_empty(output)) {
      output = nullptr;
    } else if (output->dtype == i4) {
      output = packed(output);
    }
    outputs.push_back(std::move(output));
  }
  return outputs;
}

}  // namespace kiln::codegen
