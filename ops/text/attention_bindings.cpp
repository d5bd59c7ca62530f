#include "base/error.hpp"
#include "kiln/attention.hpp"
#include "ops/text/bindings.hpp"
#include "ops/text/conversions.hpp"

namespace kiln::ops {
namespace {

// Calls the `def` that `argument` names on `arguments` and as many of the last `positions` as it
// has parameters for: none, the query and the key, the head too, or all.
Expr call_on_scores(const Argument& argument, std::vector<Value> arguments,
                    const std::vector<Expr>& positions) {
  const auto& function = *argument.value().as<ir::text::FunctionName>();
  const auto wanted = function.required_parameters - std::ssize(arguments);
  if (wanted < 0 || wanted == 1 || wanted > std::ssize(positions)) {
    argument.refuse(arguments.empty()
                        ? "a function of (batch, head, query, key), or of the last two or three"
                        : "a function of (score, batch, head, query, key), or of score and the "
                          "last two or three");
  }
  for (const Expr& position : std::span(positions).last(wanted)) {
    arguments.push_back(to_value(position));
  }
  const Value result = function.call_elementwise(std::move(arguments));
  if (result.as_collection() != nullptr) {
    fail(ErrorKind::argument, "attention: {} must return one value", function.name);
  }
  return operand_of(argument.part(result));
}

bool names_function(const Argument& argument) {
  if (argument.given() && !argument.value().is<ir::text::FunctionName>()) {
    argument.refuse("the name of a function defined above");
  }
  return argument.given();
}

Value run_attention(const ir::text::Arguments& in) {
  AttentionOptions options = {.mask = in["mask"].maybe(operand_of),
                              .scale = in["scale"].maybe(operand_of),
                              .causal = in["causal"].maybe(&Argument::flag).value_or(false),
                              .kv_lengths = in["kv_lengths"].maybe(operand_of)};
  if (names_function(in["score_fn"])) {
    options.score_fn = [&](Expr score, Expr batch, Expr head, Expr query, Expr key) {
      return call_on_scores(in["score_fn"], {to_value(score)}, {batch, head, query, key});
    };
  }
  if (names_function(in["mask_fn"])) {
    options.mask_fn = [&](Expr batch, Expr head, Expr query, Expr key) {
      return call_on_scores(in["mask_fn"], {}, {batch, head, query, key});
    };
  }
  return to_value(
      attention(operand_of(in["q"]), operand_of(in["k"]), operand_of(in["v"]), options));
}

}  // namespace

Bindings attention_bindings() {
  return {
      {"attention", "q k v mask? scale? causal? kv_lengths? score_fn? mask_fn?", run_attention}};
}

}  // namespace kiln::ops
