#include "ir/simplify.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "base/dtype.hpp"
#include "ir/interpreter/primitives.hpp"

namespace kiln::ir {
namespace {

/// Covers the attributes that can tell many otherwise equal nodes apart.
struct ShallowHash {
  std::size_t operator()(const NodePtr& node) const {
    std::size_t hash = node->op.index();
    const auto mix = [&](std::size_t value) {
      hash = (hash ^ value) * 0x9e37'79b9'7f4a'7c15;
      hash ^= hash >> 32;
    };
    mix(static_cast<std::size_t>(node->dtype));
    for (const Index& size : node->shape) {
      mix(size.hash());
    }
    for (const NodePtr& operand : node->operands) {
      mix(std::hash<NodePtr>{}(operand));
    }
    if (const auto* elementwise = node->as<Elementwise>()) {
      mix(static_cast<std::size_t>(elementwise->op));
    } else if (const auto* constant = node->as<Constant>()) {
      mix(constant->value.bits);
    } else if (const auto* dim = node->as<DimValue>()) {
      mix(dim->value.hash());
    } else if (const auto* slice = node->as<Slice>()) {
      for (const Index& start : slice->start) {
        mix(start.hash());
      }
    }
    return hash;
  }
};

struct ShallowEqual {
  bool operator()(const NodePtr& a, const NodePtr& b) const {
    return a->dtype == b->dtype && a->operands == b->operands && a->op == b->op &&
           a->shape == b->shape;
  }
};

/// Holds one node of each structure, given operands that it holds already.
class NodeTable {
 public:
  NodePtr unique(NodePtr node) { return *nodes_.insert(std::move(node)).first; }

 private:
  std::unordered_set<NodePtr, ShallowHash, ShallowEqual> nodes_;
};

using Replacements = std::unordered_map<const Node*, NodePtr>;

/// Passes each node but the inputs through `rewrite`, operands first, and returns the new outputs.
template <class Rewrite>
std::vector<NodePtr> rebuild(const Graph& graph, Replacements replaced, Rewrite rewrite) {
  const auto replacements_of = [&](const std::vector<NodePtr>& nodes) {
    std::vector<NodePtr> result;
    result.reserve(nodes.size());
    for (const NodePtr& node : nodes) {
      result.push_back(replaced.at(node.get()));
    }
    return result;
  };
  for (const NodePtr& node : topological_order(graph.outputs)) {
    if (node->is<Input>()) {
      replaced.try_emplace(node.get(), node);
      continue;
    }
    std::vector<NodePtr> operands = replacements_of(node->operands);
    const bool unchanged = operands == node->operands;
    replaced[node.get()] = rewrite(
        unchanged ? node : make_node(node->op, node->dtype, node->shape, std::move(operands)));
  }
  return replacements_of(graph.outputs);
}

bool is_op(const Node& node, ElementOp op) {
  const auto* elementwise = node.as<Elementwise>();
  return elementwise != nullptr && elementwise->op == op;
}

/// Whether a cast to `via` and back gives every value of `dtype` again.
bool survives_cast(DType dtype, DType via) {
  if (dtype == boolean) {
    return true;
  }
  if (is_float(dtype)) {
    return is_float(via) && dtype_bits(via) > dtype_bits(dtype);
  }
  return is_integer(via) && dtype_bits(via) >= dtype_bits(dtype);
}

/// Whether a node of one operand gives just that operand.
bool is_identity(const Node& node) {
  const Node& source = *node.operands.front();
  if (source.dtype != node.dtype || source.shape != node.shape) {
    return false;
  }
  if (const auto* transpose = node.as<Transpose>()) {
    return std::ranges::is_sorted(transpose->order);
  }
  if (const auto* slice = node.as<Slice>()) {
    return std::ranges::all_of(slice->start, [](const Index& start) { return start == 0; }) &&
           std::ranges::all_of(slice->step, [](std::int64_t step) { return step == 1; });
  }
  return node.is<Reshape>() || node.is<Broadcast>() || node.is<Concat>() ||
         is_op(node, ElementOp::cast) || is_op(node, ElementOp::bitcast);
}

/// The rank-0 value that `node` repeats, or else `node`.
const NodePtr& unbroadcast(const NodePtr& node) {
  return node->is<Broadcast>() && node->operands[0]->rank() == 0 ? node->operands[0] : node;
}

/// One view that does the work of `view` and of the view that it reads, or null.
NodePtr merge_views(const Node& view) {
  const Node& inner = *view.operands[0];
  if (view.op.index() != inner.op.index()) {
    return nullptr;
  }
  Op merged = view.op;
  if (auto* transpose = std::get_if<Transpose>(&merged)) {
    for (int& axis : transpose->order) {
      axis = inner.as<Transpose>()->order[axis];
    }
    return make_node(std::move(merged), view.dtype, view.shape, inner.operands);
  }
  // A reshape that may not fit must stay, or the error that it stands for would be lost.
  const bool merges =
      view.is<Broadcast>() || (view.is<Reshape>() && inner.size() == inner.operands[0]->size());
  return merges ? make_node(std::move(merged), view.dtype, view.shape, inner.operands) : nullptr;
}

/// The constant that a rank-0 elementwise node gives on every device, or null.
NodePtr fold(const Node& node) {
  const ElementOp op = node.as<Elementwise>()->op;
  if (!is_exactly_rounded(op) || !std::ranges::all_of(node.operands, &Node::is<Constant>)) {
    return nullptr;
  }
  std::vector<HostArray> arrays;
  arrays.reserve(node.operands.size());
  std::vector<const HostArray*> operands;
  for (const NodePtr& operand : node.operands) {
    operands.push_back(&arrays.emplace_back(HostArray::of(operand->as<Constant>()->value)));
  }
  const Scalar value = map_elements(op, node.dtype, {}, operands).get(0);
  // Devices differ in the payload of a NaN that they compute.
  return std::isnan(value.to_double()) ? nullptr : make_node(Constant{value}, node.dtype, {});
}

class Simplifier {
 public:
  /// The simplest form of `node`, whose operands are in theirs.
  NodePtr simplest(NodePtr node) {
    if (node->is_view()) {
      if (NodePtr merged = merge_views(*node)) {
        node = std::move(merged);
      }
    }
    if (node->operands.size() == 1 && is_identity(*node)) {
      return node->operands[0];
    }
    if (node->is<Elementwise>()) {
      return simplest_elementwise(node);
    }
    if (const auto* dim = node->as<DimValue>(); dim != nullptr && dim->value.constant()) {
      node = make_node(Constant{Scalar::from_integer(i64, dim->value.offset())}, i64, {});
    }
    return table_.unique(std::move(node));
  }

 private:
  NodePtr simplest_elementwise(const NodePtr& node) {
    if (is_op(*node, ElementOp::cast) && is_op(*node->operands[0], ElementOp::cast)) {
      const NodePtr& original = node->operands[0]->operands[0];
      if (original->dtype == node->dtype && original->shape == node->shape &&
          survives_cast(node->dtype, node->operands[0]->dtype)) {
        return original;
      }
    }
    if (node->rank() == 0) {
      const NodePtr folded = fold(*node);
      return table_.unique(folded != nullptr ? folded : node);
    }
    std::vector<NodePtr> operands = node->operands;
    bool all_scalar = true;
    for (NodePtr& operand : operands) {
      operand = NodePtr(unbroadcast(operand));
      all_scalar = all_scalar && operand->rank() == 0;
    }
    if (all_scalar) {
      const NodePtr scalar = simplest(make_node(node->op, node->dtype, {}, std::move(operands)));
      return table_.unique(make_node(Broadcast{}, node->dtype, node->shape, {scalar}));
    }
    if (operands == node->operands) {
      return table_.unique(node);
    }
    return table_.unique(make_node(node->op, node->dtype, node->shape, std::move(operands)));
  }

  NodeTable table_;
};

}  // namespace

Graph simplify(const Graph& graph) {
  Simplifier simplifier;
  const auto simplest = [&](NodePtr node) { return simplifier.simplest(std::move(node)); };
  return {graph.name, graph.inputs, rebuild(graph, {}, simplest)};
}

bool same_graph(const Graph& a, const Graph& b) {
  if (a.name != b.name || !std::ranges::equal(a.inputs, b.inputs, ShallowEqual{})) {
    return false;
  }
  Replacements inputs_of_a;
  for (std::size_t number = 0; number < a.inputs.size(); ++number) {
    inputs_of_a[b.inputs[number].get()] = a.inputs[number];
  }
  NodeTable table;
  const auto unique = [&](NodePtr node) { return table.unique(std::move(node)); };
  return rebuild(a, {}, unique) == rebuild(b, std::move(inputs_of_a), unique);
}

}  // namespace kiln::ir
