#include "codegen/custom/custom_calls.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/kernel/element.hpp"

namespace kiln::codegen {
namespace {

using ir::Node;
using ir::NodePtr;
using FieldKind = ir::CustomField::Kind;

// A view has no memory of its own, so one that a custom kernel reads, or that is returned, is
// copied.
NodePtr copy_of(const NodePtr& node) {
  return make_node(ir::Reshape{}, node->dtype, node->shape, {node});
}

const Node* call_in(const ir::Group& group) {
  return *group.members.begin();
}

}  // namespace

std::vector<NodePtr> CustomCalls::isolate(std::vector<NodePtr> outputs) {
  std::vector<NodePtr> roots = outputs;
  std::erase(roots, nullptr);
  std::unordered_map<const Node*, NodePtr> replacements;
  const auto replace = [&](NodePtr& node) {
    const auto found = replacements.find(node.get());
    node = found == replacements.end() ? node : found->second;
  };
  std::unordered_map<const Node*, bool> is_misaligned;
  for (std::size_t number = 0; number < outputs.size(); ++number) {
    is_misaligned[outputs[number].get()] |= !call_.results[number].aligned;
  }
  const std::vector<NodePtr> order = topological_order(roots);
  if (std::ranges::none_of(order, &Node::is<ir::CustomCall>)) {
    return outputs;
  }
  for (const NodePtr& original : order) {
    std::vector<NodePtr> operands = original->operands;
    std::ranges::for_each(operands, replace);
    NodePtr node = operands == original->operands ? original
                                                  : make_node(original->op, original->dtype,
                                                              original->shape, std::move(operands));
    node = node->is<ir::CustomCall>() ? isolated_call(*node) : node;
    if (is_misaligned[original.get()]) {
      misaligned_outputs_.push_back(node);
    }
    replacements.emplace(original.get(), std::move(node));
  }
  std::ranges::for_each(outputs, replace);
  for (std::size_t number = 0; number < outputs.size(); ++number) {
    NodePtr& output = outputs[number];
    const Call::Result& result = call_.results[number];
    if (output != nullptr && output->is<ir::CustomResult>() &&
        (!result.aligned || result.in_place || std::ranges::count(outputs, output) > 1)) {
      output = copy_of(output);
    }
  }
  return outputs;
}

int CustomCalls::argument_number(const Node& input) const {
  return static_cast<int>(std::ranges::find(graph_.inputs, &input, &NodePtr::get) -
                          graph_.inputs.begin());
}

NodePtr CustomCalls::stored(NodePtr value) const {
  while (value->is<ir::Reshape>()) {
    value = NodePtr(value->operands[0]);
  }
  if (value->is<ir::Input>()) {
    const Call::Argument& argument = call_.arguments[argument_number(*value)];
    const bool is_usable = !argument.by_value && argument.layout.dense && argument.layout.aligned;
    return is_usable ? value : copy_of(value);
  }
  const bool needs_copy =
      value->operands.empty() || std::ranges::count(misaligned_outputs_, value) > 0;
  return needs_copy ? copy_of(value) : value;
}

NodePtr CustomCalls::isolated_call(const Node& call) {
  const ir::CustomLaunch& launch = *call.as<ir::CustomCall>()->launch;
  Built built = {.build = launch.kernel->build(call, program_.target(), program_.options().checks)};
  for (const ir::Requirement& requirement : built.build.requirements) {
    if (!program_.assumptions().require_non_negative(requirement.non_negative)) {
      fail(ErrorKind::shape, "{}", requirement.message);
    }
  }
  std::vector<NodePtr> operands;
  for (ir::CustomField& field : built.build.fields) {
    if (field.kind == FieldKind::converted) {
      field.number = argument_number(*field.value);
      if (!call_.arguments[field.number].by_value) {
        fail(ErrorKind::argument,
             "kernel {} takes '{}' as a number, but the call passes a tensor; pass a number, or "
             "have the kernel take a pointer",
             launch.kernel->name(), field.value->as<ir::Input>()->name);
      }
    } else if (field.value != nullptr && field.value->size() == 0) {
      field.kind = FieldKind::index;
    } else if (field.value != nullptr) {
      field.number = static_cast<int>(operands.size());
      operands.push_back(field.kind == FieldKind::read ? stored(field.value)
                                                       : copy_of(field.value));
    }
  }
  for (const ir::CustomLaunch::Result& result : launch.results) {
    built.initial_operands.emplace_back();
    if (result.initial && product(result.shape) != 0) {
      built.initial_operands.back() = static_cast<int>(operands.size());
      operands.push_back(copy_of(call.operands[*result.initial]));
    }
  }
  NodePtr isolated = make_node(call.op, call.dtype, {}, std::move(operands));
  built_.emplace(isolated.get(), std::move(built));
  return isolated;
}

void CustomCalls::place_results(const ir::Fusion& fusion, Placement& placement) {
  for (const ir::Group& group : fusion.groups) {
    if (group.kind != ir::Group::Kind::custom) {
      continue;
    }
    const Node& call = *call_in(group);
    Built& built = built_.at(&call);
    for (const ir::CustomLaunch::Result& result : call.as<ir::CustomCall>()->launch->results) {
      built.result_tensors.push_back(
          program_.add_temporary(carrier_of(result.dtype), product(result.shape)));
    }
    for (const ir::Group::Write& write : group.writes) {
      int& tensor = built.result_tensors[write.into->as<ir::CustomResult>()->number];
      tensor = placement.destinations.try_emplace(write.into, 1, tensor).first->second.front();
    }
    for (std::size_t number = 0; number < built.result_tensors.size(); ++number) {
      if (const std::optional<int> operand = built.initial_operands[number]) {
        placement.destinations[call.operands[*operand].get()] = {built.result_tensors[number]};
      }
    }
  }
}

Body CustomCalls::body_of(const ir::Group& group, const Placement& placement) const {
  const Node& call = *call_in(group);
  Body body = {.kind = ir::Group::Kind::custom};
  for (const NodePtr& operand : call.operands) {
    body.steps.push_back({.kind = Step::Kind::load,
                          .dtype = operand->dtype,
                          .number = placement.sources.at(operand.get()).number});
  }
  body.steps.push_back({.node = &call});
  for (const int tensor : built_.at(&call).result_tensors) {
    body.stores.push_back({.tensor = tensor, .value = static_cast<int>(call.operands.size())});
  }
  return body;
}

Binding CustomCalls::binding_of(const ir::CustomField& field, const Body& body) const {
  switch (field.kind) {
    case FieldKind::read:
    case FieldKind::private_copy:
      return {.kind = Binding::Kind::tensor, .number = body.steps[field.number].number};
    case FieldKind::result:
      return {.kind = Binding::Kind::tensor, .number = body.stores[field.number].tensor};
    case FieldKind::converted:
      return {.kind = Binding::Kind::converted, .number = field.number};
    case FieldKind::fault_record:
      return {.kind = Binding::Kind::fault_record};
    default:
      return {.index = field.index};
  }
}

void CustomCalls::launch(const Body& body) {
  const Node& call = *body.steps.back().node;
  const ir::CustomLaunch& launch = *call.as<ir::CustomCall>()->launch;
  const ir::CustomBuild& build = built_.at(&call).build;
  const auto formula = [&](const ir::Index& size) { return program_.symbols().formula(size); };

  plan::Launch planned = {
      .argument_bytes = build.argument_bytes,
      .custom = plan::CustomShape{.shared_bytes = formula(launch.shared_bytes)}};
  std::ranges::transform(launch.blocks, planned.custom->blocks.begin(), formula);
  std::ranges::transform(launch.threads, planned.custom->threads.begin(), formula);
  Launch described = {.blocks = product(launch.blocks),
                      .threads = product(launch.threads),
                      .schedule = "the user's own"};
  described.kernel.name = launch.kernel->name();
  for (const ir::CustomField& field : build.fields) {
    planned.parameters.push_back(
        {.offset = field.offset, .bytes = dtype_bytes(field.dtype), .dtype = field.dtype});
    const Binding& binding = described.bindings.emplace_back(binding_of(field, body));
    if (binding.kind == Binding::Kind::tensor) {
      const Tensor& tensor = program_.tensor(binding.number);
      const bool is_temporary = tensor.source == plan::Parameter::Source::temporary;
      described.work.traffic.push_back({.source = tensor.source,
                                        .number = is_temporary ? binding.number : tensor.number,
                                        .written = field.kind == FieldKind::result,
                                        .bytes = formula(tensor.span * dtype_bytes(tensor.dtype))});
    }
  }
  program_.add_launch(std::move(described), std::move(planned),
                      {.entry = build.entry, .text = build.text, .binary = build.binary});
}

}  // namespace kiln::codegen
