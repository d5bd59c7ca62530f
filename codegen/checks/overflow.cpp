#include "codegen/checks/overflow.hpp"

#include <fmt/core.h>

#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/dtype.hpp"
#include "codegen/kernel/element.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;
using ir::Node;
using ir::NodePtr;

bool can_overflow(const Node& node) {
  if (!is_signed_integer(node.dtype)) {
    return false;
  }
  if (const auto* elementwise = node.as<ir::Elementwise>()) {
    const ElementOp op = elementwise->op;
    return op == ElementOp::add || op == ElementOp::subtract || op == ElementOp::multiply ||
           op == ElementOp::negative || op == ElementOp::abs || op == ElementOp::floor_divide ||
           op == ElementOp::power;
  }
  const auto accumulates = [](const auto* primitive) {
    return primitive != nullptr &&
           (primitive->op == ir::ReduceOp::sum || primitive->op == ir::ReduceOp::prod);
  };
  if (node.is<ir::MatMul>()) {
    // A product of two i8 is at most 2^14.
    const Node& left = *node.operands[0];
    return left.dtype != i8 || !provably_less(left.shape.back(), 1 << 17);
  }
  return accumulates(node.as<ir::Reduce>()) || accumulates(node.as<ir::Scan>()) ||
         node.is<ir::ScatterAdd>();
}

// Attention computes its scores and mask in a template, which takes only plain elementwise steps.
std::unordered_set<const Node*> inside_attention(std::span<const NodePtr> order) {
  std::unordered_set<const Node*> inside;
  for (const NodePtr& node : std::views::reverse(order)) {
    if (node->is<ir::Attention>()) {
      inside.insert(node->operands[ir::Attention::kScores].get());
      inside.insert(node->operands[ir::Attention::kMask].get());
    } else if (inside.contains(node.get()) && (node->is<ir::Elementwise>() || node->is_view())) {
      for (const NodePtr& operand : node->operands) {
        inside.insert(operand.get());
      }
    }
  }
  return inside;
}

NodePtr cast_to_f64(const NodePtr& node) {
  return make_node(ir::Elementwise{ElementOp::cast}, f64, node->shape, {node});
}

NodePtr repeated_in_f64(const NodePtr& node) {
  std::vector<NodePtr> operands = node->operands;
  for (std::size_t number = 0; number < operands.size(); ++number) {
    const bool is_index = node->is<ir::ScatterAdd>() && number == 1;
    operands[number] = is_index ? operands[number] : cast_to_f64(operands[number]);
  }
  NodePtr exact = make_node(node->op, f64, node->shape, std::move(operands));
  const auto* elementwise = node->as<ir::Elementwise>();
  if (elementwise == nullptr ||
      (elementwise->op != ElementOp::floor_divide && elementwise->op != ElementOp::power)) {
    return exact;
  }
  // Dividing by 0, or a negative power of 0, is defined to give 0 where a float's is infinite.
  const bool divides = elementwise->op == ElementOp::floor_divide;
  const NodePtr& right = node->operands[1];
  const NodePtr zero = make_node(ir::Constant{{right->dtype, 0}}, right->dtype, {});
  const NodePtr is_exempt = make_node(ir::Elementwise{divides ? ElementOp::equal : ElementOp::less},
                                      boolean, right->shape, {right, zero});
  return make_node(ir::Elementwise{ElementOp::where}, f64, node->shape,
                   {is_exempt, cast_to_f64(node), exact});
}

}  // namespace

ir::Graph with_overflow_checks(const ir::Graph& graph) {
  std::unordered_map<const Node*, NodePtr> checked;
  const auto all_checked = [&](std::vector<NodePtr> nodes) {
    for (NodePtr& node : nodes) {
      node = checked.at(node.get());
    }
    return nodes;
  };
  const std::vector<NodePtr> order = topological_order(graph.outputs);
  const std::unordered_set<const Node*> exempt = inside_attention(order);
  for (const NodePtr& original : order) {
    std::vector<NodePtr> operands = all_checked(original->operands);
    NodePtr node = operands == original->operands ? original
                                                  : make_node(original->op, original->dtype,
                                                              original->shape, std::move(operands));
    if (can_overflow(*node) && !exempt.contains(original.get())) {
      const auto* scan = node->as<ir::Scan>();
      const std::string name = fmt::format("{}{} of {}", scan != nullptr ? "running " : "",
                                           scan != nullptr ? name_of(scan->op) : name_of(*node),
                                           dtype_name(node->dtype));
      node = make_node(ir::OverflowCheck{name}, node->dtype, node->shape,
                       {node, repeated_in_f64(node)});
    }
    checked.emplace(original.get(), std::move(node));
  }
  return {graph.name, graph.inputs, all_checked(graph.outputs)};
}

Value emit_overflow_check(KernelWriter& writer, const Node& node, Value wrapped, Value exact,
                          Value mask) {
  Builder& builder = writer.builder();
  const Value error = builder.subtract(exact, emit_cast(builder, wrapped, node.dtype, f64));
  const Value half_range = builder.real(f64, std::ldexp(1.0, dtype_bits(node.dtype) - 1));
  const Value faulty =
      builder.both(mask, builder.less(half_range, builder.element(ElementOp::abs, {error})));
  builder.branch(builder.any_lane(faulty), [&] {
    const Value true_bits = builder.bitcast(builder.first_where(faulty, exact), i64);
    const Value result = builder.cast(builder.first_where(faulty, wrapped), i64);
    writer.fault(FaultCode::overflow, true_bits, result, node.as<ir::OverflowCheck>()->operation);
  });
  return wrapped;
}

}  // namespace kiln::codegen
