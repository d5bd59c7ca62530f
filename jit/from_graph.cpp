#include "jit/from_graph.hpp"

#include "base/error.hpp"
#include "jit/access.hpp"
#include "jit/function_state.hpp"

namespace kiln::detail {

Function function_of(Program program, const JitOptions& options) {
  if (!options.dynamic.empty()) {
    fail(ErrorKind::argument,
         "{}: the option 'dynamic' is for lambdas; program text names its dimensions, as in "
         "f32[N, 768]",
         program.graph.name);
  }
  if (program.bundled && options.checks.any()) {
    fail(ErrorKind::argument, "{} is from a bundle, which has no checked variants",
         program.graph.name);
  }
  return JitAccess::wrap(
      std::make_shared<FunctionState>(declared_source(std::move(program)), options));
}

codegen::Program lower_dense(const ir::Graph& graph, const Dimensions& dimensions,
                             const Target& target, const codegen::LowerOptions& options) {
  codegen::Call call;
  call.results.resize(graph.outputs.size());
  const auto size_of = [&](const ir::Atom& symbol) -> std::int64_t {
    const auto found = dimensions.find(symbol.name);
    call.any_size |= found == dimensions.end();
    return found == dimensions.end() ? 1 : found->second;
  };
  for (const ir::NodePtr& input : graph.inputs) {
    call.arguments.push_back({.by_value = input->rank() == 0});
    for (const ir::Index& size : input->shape) {
      call.arguments.back().shape.push_back(ir::evaluate(size, size_of));
    }
  }
  return codegen::lower(graph, call, target, options);
}

}  // namespace kiln::detail
