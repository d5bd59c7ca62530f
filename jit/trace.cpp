#include "jit/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "ops/access.hpp"
#include "runtime/access.hpp"

namespace kiln {
namespace {

ir::NodePtr make_input(ir::Input input, DType dtype, const Shape& shape) {
  return ir::make_node(std::move(input), dtype, ir::Indices(shape.begin(), shape.end()));
}

// Keeps `tensor` alive, and compares equal for its copies.
std::shared_ptr<const runtime::TensorData> share_data(const Tensor& tensor) {
  return {std::make_shared<Tensor>(tensor), &runtime::Access::of(tensor)};
}

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_part = [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, is_part);
}

void name_axis(const std::string& function, const JitOptions::Dynamic& dynamic,
               std::vector<ir::NodePtr>& parameters) {
  if (!is_identifier(dynamic.name)) {
    fail(ErrorKind::argument, "{}: a dynamic axis is named '{}', which is not an identifier",
         function, dynamic.name);
  }
  if (dynamic.arg < 0 || dynamic.arg >= std::ssize(parameters)) {
    fail(ErrorKind::argument, "{}: '{}' is an axis of argument {}, but the call has only {}",
         function, dynamic.name, dynamic.arg, parameters.size());
  }
  ir::NodePtr& parameter = parameters[dynamic.arg];
  const int rank = parameter->rank();
  if (dynamic.axis < -rank || dynamic.axis >= rank) {
    fail(ErrorKind::shape, "{}: '{}' is axis {} of argument {}, but that is {}", function,
         dynamic.name, dynamic.axis, dynamic.arg, ir::type_of(*parameter));
  }
  ir::Indices shape = parameter->shape;
  ir::Index& size = shape[dynamic.axis < 0 ? dynamic.axis + rank : dynamic.axis];
  if (!size.constant()) {
    fail(ErrorKind::argument, "{}: axis {} of argument {} is named twice", function, dynamic.axis,
         dynamic.arg);
  }
  size = ir::Index::symbol(dynamic.name);
  parameter = ir::make_node(parameter->op, parameter->dtype, std::move(shape));
}

}  // namespace

Expr::Expr(const Tensor& tensor)
    : node_(make_input({.name = "tensor", .captured = share_data(tensor)}, tensor.dtype(),
                       tensor.shape())) {}

namespace detail {

std::vector<ir::NodePtr> parameters_for(const std::string& function,
                                        std::span<const Argument> arguments,
                                        std::span<const JitOptions::Dynamic> dynamic) {
  std::vector<ir::NodePtr> parameters;
  for (const Argument& argument : arguments) {
    const TensorType type = type_of(argument);
    parameters.push_back(
        make_input({.name = fmt::format("arg{}", parameters.size())}, type.dtype, type.shape));
  }
  for (const JitOptions::Dynamic& axis : dynamic) {
    name_axis(function, axis, parameters);
  }
  return parameters;
}

Program make_program(std::string name, std::vector<ir::NodePtr> parameters,
                     std::span<const Expr> results) {
  Program program = {.graph = {.name = std::move(name), .inputs = std::move(parameters)}};
  ir::Graph& graph = program.graph;

  // What stands in the program for each node, and for each captured tensor.
  std::unordered_map<const void*, ir::NodePtr> replacements;
  for (const ir::NodePtr& parameter : graph.inputs) {
    replacements.emplace(parameter.get(), parameter);
  }
  const auto capture = [&](const ir::Node& node, const std::shared_ptr<const void>& data) {
    if (data == nullptr) {
      fail(ErrorKind::argument, "{} uses a parameter of another traced function", graph.name);
    }
    ir::NodePtr& input = replacements[data.get()];
    if (input == nullptr) {
      input = ir::make_node(ir::Input{.name = fmt::format("tensor{}", program.captured.size())},
                            node.dtype, node.shape);
      graph.inputs.push_back(input);
      program.captured.emplace_back(
          runtime::Access::wrap(std::static_pointer_cast<const runtime::TensorData>(data)));
    }
    return input;
  };
  const auto replace = [&](const ir::NodePtr& node) {
    if (const auto* input = node->as<ir::Input>()) {
      return replacements.contains(node.get()) ? node : capture(*node, input->captured);
    }
    std::vector<ir::NodePtr> operands;
    for (const ir::NodePtr& operand : node->operands) {
      operands.push_back(replacements.at(operand.get()));
    }
    return operands == node->operands
               ? node
               : ir::make_node(node->op, node->dtype, node->shape, std::move(operands));
  };

  std::vector<ir::NodePtr> roots;
  for (const Expr& result : results) {
    roots.push_back(ops::Access::node(result));
  }
  for (const ir::NodePtr& node : ir::topological_order(roots)) {
    replacements.emplace(node.get(), replace(node));
  }
  for (const ir::NodePtr& root : roots) {
    graph.outputs.push_back(replacements.at(root.get()));
  }
  return program;
}

}  // namespace detail
}  // namespace kiln
