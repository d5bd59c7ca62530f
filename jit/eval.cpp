#include <functional>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/immortal.hpp"
#include "ir/simplify.hpp"
#include "jit/function_state.hpp"
#include "jit/trace.hpp"

namespace kiln {
namespace {

constexpr std::size_t kExpressionsKept = 256;

// The function for one structure of expression. It holds none of the tensors.
struct Evaluator {
  std::size_t hash;
  ir::Graph graph;
  bool fast_math;
  bool fuse;
  Checks checks;
  std::unique_ptr<detail::FunctionState> function;
};

// Equal for graphs of the same structure, and seldom for others.
std::size_t hash_of(const ir::Graph& graph) {
  std::size_t hash = 0;
  for (const ir::NodePtr& node : ir::topological_order(graph.outputs)) {
    hash = hash_combine(hash, std::hash<std::string_view>()(ir::name_of(*node)));
    hash = hash_combine(hash, static_cast<std::size_t>(node->dtype));
    for (const ir::Index& size : node->shape) {
      hash = hash_combine(hash, size.hash());
    }
    if (const auto* constant = node->as<ir::Constant>()) {
      hash = hash_combine(hash, constant->value.bits);
    }
  }
  return hash;
}

std::shared_ptr<const Evaluator> evaluator_for(const ir::Graph& graph, const JitOptions& options) {
  static const Immortal<detail::Recent<Evaluator>> evaluators(kExpressionsKept);
  const std::size_t hash = hash_of(graph);
  std::shared_ptr<const Evaluator> evaluator = evaluators->find([&](const Evaluator& known) {
    return known.hash == hash && known.fast_math == options.fast_math &&
           known.fuse == options.fuse && known.checks == options.checks &&
           ir::same_graph(known.graph, graph);
  });
  if (evaluator == nullptr) {
    auto function = std::make_unique<detail::FunctionState>(
        detail::declared_source({.graph = graph}),
        JitOptions{.fast_math = options.fast_math, .fuse = options.fuse, .checks = options.checks});
    evaluator = std::make_shared<Evaluator>(Evaluator{hash, graph, options.fast_math, options.fuse,
                                                      options.checks, std::move(function)});
    evaluators->add(evaluator);
  }
  return evaluator;
}

std::vector<Tensor> evaluate(std::optional<Stream> stream, std::span<const Expr> expressions,
                             const JitOptions& options) {
  if (!options.dynamic.empty() || !options.in_place.empty()) {
    fail(ErrorKind::argument, "eval has no arguments for 'dynamic' or 'in_place' to name");
  }
  if (expressions.empty()) {
    return {};
  }
  const detail::Program program = detail::make_program("eval", {}, expressions);
  if (!stream && program.captured.empty() && options.device) {
    stream = options.device->default_stream();
  }
  return evaluator_for(program.graph, options)
      ->function->call(stream ? &*stream : nullptr, program.captured);
}

}  // namespace

std::vector<Tensor> eval(ListView<Expr> expressions, const JitOptions& options) {
  return evaluate(std::nullopt, expressions, options);
}

std::vector<Tensor> eval(const Stream& stream, ListView<Expr> expressions,
                         const JitOptions& options) {
  return evaluate(stream, expressions, options);
}

}  // namespace kiln
