#include "codegen/custom/scalar_call.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/dtype.hpp"
#include "ir/custom.hpp"

namespace kiln::codegen {

bool calls_scalar_function(const Body& body) {
  return std::ranges::any_of(body.steps, [](const Step& step) {
    return step.node != nullptr && step.node->is<ir::ScalarCall>();
  });
}

int shared_bytes_for_checks(const ProgramBuilder& program, const Body& body) {
  constexpr int kWidestAlignment = 1024;
  return program.options().checks.any() && calls_scalar_function(body) ? kWidestAlignment : 0;
}

// The idle threads past the end hold made-up values, on which a function may assert or loop for
// ever.
Value emit_scalar_call(Builder& builder, const ir::Node& node, std::span<const Value> operands,
                       Value mask) {
  const std::shared_ptr<const ir::ScalarSource>& function = node.as<ir::ScalarCall>()->function;
  auto& known = builder.kernel().functions;
  const auto has_its_text = [&](const auto& other) { return other->text == function->text; };
  const auto number = std::ranges::find_if(known, has_its_text) - known.begin();
  if (number == std::ssize(known)) {
    known.push_back(function);
  }
  int lanes = 1;
  std::vector<std::string> parameters;
  for (const Value operand : operands) {
    lanes = std::max(lanes, builder.lanes_of(operand));
    parameters.push_back(fmt::format("({}){{}}", dtype_name(builder.dtype_of(operand))));
  }
  mask = mask && lanes == 1 ? builder.any_lane(mask) : mask;
  std::string text = fmt::format("({})scalar_function_{}::{}({})", dtype_name(node.dtype), number,
                                 function->name, fmt::join(parameters, ", "));
  if (mask) {
    text = fmt::format("{{}} ? {} : ({})0", text, dtype_name(node.dtype));
  }
  std::vector<Value> results;
  for (int lane = 0; lane < lanes; ++lane) {
    std::vector<Value> arguments;
    if (mask) {
      arguments.push_back(builder.lane(mask, lane));
    }
    for (const Value operand : operands) {
      arguments.push_back(builder.lane(operand, lane));
    }
    results.push_back(builder.foreign_value(node.dtype, text, std::move(arguments)));
  }
  return builder.compose(results);
}

}  // namespace kiln::codegen
