#include "base/files.hpp"
#include "base/limits.hpp"
#include "jit/access.hpp"
#include "jit/from_graph.hpp"
#include "jit/function_state.hpp"
#include "kiln/jit.hpp"

namespace kiln {

void Plan::run(const Stream& stream, ListView<Argument> arguments, ListView<Tensor> results) const {
  function_->run(stream, arguments, results, variant_.get());
}

Function Function::parse(std::string_view text, std::string_view name, const JitOptions& options) {
  return detail::function_of(
      detail::Program::parse({std::string(text), "<text>", std::string(name)}), options);
}

Function Function::load(const std::filesystem::path& file, std::string_view name,
                        const JitOptions& options) {
  std::string text = read_file(file.string(), kMaxProgramBytes);
  return detail::function_of(
      detail::Program::parse({std::move(text), file.string(), std::string(name)}), options);
}

Function detail::traced_function(TracedBody body, std::optional<int> arity,
                                 const JitOptions& options) {
  return JitAccess::wrap(std::make_shared<FunctionState>(
      traced_source(std::move(body), arity, options.dynamic), options));
}

std::vector<Tensor> Function::call(ListView<Argument> arguments) const {
  return state_->call(nullptr, arguments);
}

std::vector<Tensor> Function::call(const Stream& stream, ListView<Argument> arguments) const {
  return state_->call(&stream, arguments);
}

void Function::run(const Stream& stream, ListView<Argument> arguments,
                   ListView<Tensor> results) const {
  state_->run(stream, arguments, results, nullptr);
}

Plan Function::prepare(ListView<Argument> arguments) const {
  return {state_, state_->prepare(arguments)};
}

std::vector<TensorType> Function::result_types(ListView<Argument> arguments) const {
  return state_->result_types(arguments);
}

std::string Function::explain(ListView<Argument> arguments) const {
  return state_->explain(arguments);
}

Tuning tune(const Function& function, ListView<Argument> arguments, const TuneOptions& options) {
  return detail::JitAccess::state(function).tune(arguments, options);
}

}  // namespace kiln
