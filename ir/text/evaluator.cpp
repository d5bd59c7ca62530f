#include "ir/text/evaluator.hpp"

#include <algorithm>
#include <string>

#include "ir/text/machine.hpp"
#include "ir/text/parser.hpp"
#include "ir/verify.hpp"

namespace kiln::ir::text {
namespace {

using KnownSizes = std::map<std::string, std::int64_t>;

constexpr std::size_t kMaxNamesShown = 12;

const Function& choose(const Module& module, std::string_view name, const Source& source) {
  if (module.functions.empty()) {
    source.fail_at(0, "the text defines no function; a program starts with 'def'");
  }
  const auto found = module.functions.find(name.empty() ? module.last_function : name);
  if (found != module.functions.end()) {
    return found->second;
  }
  std::vector<std::string_view> names;
  for (const auto& [defined, function] : module.functions) {
    names.push_back(defined);
  }
  std::ranges::sort(names);
  std::string listed;
  for (std::size_t i = 0; i < names.size() && i <= kMaxNamesShown; ++i) {
    listed += fmt::format("{}{}", i == 0 ? "" : ", ", i == kMaxNamesShown ? "..." : names[i]);
  }
  fail(ErrorKind::argument, "{}: there is no function '{}'; the text defines {}", source.locate(0),
       name, listed);
}

NodePtr input_of(std::string_view name, const Type& type) {
  for (const Index& size : type.shape) {
    if (!size.constant() && (size.atom() == nullptr || !size.atom()->is_leaf())) {
      fail(ErrorKind::shape, "each size of an input must be a number or one name, not {}",
           size.to_string());
    }
  }
  NodePtr input = make_node(Input{std::string(name)}, type.dtype, type.shape);
  verify(*input);
  return input;
}

Scope dimensions_of(const Function& function, const Machine& machine, const KnownSizes& sizes) {
  Scope scope;
  for (const Declaration& declaration : function.declarations) {
    if (!declaration.annotation) {
      continue;
    }
    for (const Code& size : declaration.annotation->sizes) {
      if (const std::optional<std::string_view> name = machine.new_dimension(size, scope)) {
        const auto known = sizes.find(std::string(*name));
        scope.emplace(
            *name, known != sizes.end() ? Index(known->second) : Index::symbol(std::string(*name)));
      }
    }
  }
  return scope;
}

// A parameter with a type is an input. One without is a constant, and needs a default.
std::vector<NodePtr> declare_parameters(const Function& function, Machine& machine, Scope& scope) {
  Scope dimensions = scope;
  std::vector<NodePtr> inputs;
  for (std::size_t i = 0; i < function.parameters.size(); ++i) {
    const std::string_view name = function.parameters[i].name;
    const Declaration& declaration = function.declarations[i];
    if (declaration.annotation) {
      const Type type = machine.type_of(*declaration.annotation, dimensions);
      machine.move_to(declaration.position);
      inputs.push_back(input_of(name, type));
      Machine::define(name, Array{inputs.back()}, scope);
    } else if (!declaration.default_value.empty()) {
      Machine::define(name, machine.evaluate(declaration.default_value, dimensions), scope);
    } else {
      machine.move_to(declaration.position);
      fail(ErrorKind::syntax, "'{0}' needs a type for {1} to be run, as in {0}: f32[N]", name,
           function.name);
    }
  }
  return inputs;
}

void add_outputs(const Value& result, Machine& machine, std::vector<NodePtr>& outputs) {
  if (const Sequence* collection = result.as_collection()) {
    for (const Value& item : collection->items()) {
      add_outputs(item, machine, outputs);
    }
  } else if (result.is<Array>() || result.is<Index>() || result.is<double>() || result.is<bool>()) {
    outputs.push_back(machine.tensor_of(result));
  } else {
    fail(ErrorKind::argument, "a result must be a tensor or a number, not {}", describe(result));
  }
}

Graph trace(const Function& function, Machine& machine, const KnownSizes& sizes) {
  machine.define_constants();
  Scope scope = dimensions_of(function, machine, sizes);
  Graph graph = {std::string(function.name), declare_parameters(function, machine, scope)};
  const Value result = machine.evaluate(function.body, scope);
  machine.move_to(function.return_position);
  add_outputs(result, machine, graph.outputs);
  if (graph.outputs.empty()) {
    fail(ErrorKind::argument, "a function must return at least one value");
  }
  topological_order(graph.outputs);  // Refuses a graph that is too large.
  return graph;
}

}  // namespace

Graph evaluate(const Source& source, const Library& library, std::string_view function,
               const KnownSizes& sizes) {
  const Module module = parse(source);
  const Function& chosen = choose(module, function, source);
  Machine machine(module, library);
  try {
    return trace(chosen, machine, sizes);
  } catch (const Error& error) {
    const std::vector<Position>& trail = machine.trail();
    std::string message = source.annotate(trail.back(), error.what());
    for (std::size_t shown = 1; shown < trail.size() && shown <= kMaxNamesShown; ++shown) {
      message += "\n" + source.annotate(trail[trail.size() - 1 - shown], "called from here");
    }
    throw Error(error.kind(), message);
  }
}

Value evaluate_step(const Source& source, const Library& library, Variables& variables) {
  const Module module = parse(source);
  const Function& function = choose(module, {}, source);
  Machine machine(module, library);
  Scope declared = dimensions_of(function, machine, {});
  declare_parameters(function, machine, declared);
  variables.merge(declared);
  return machine.evaluate(function.body, variables);
}

}  // namespace kiln::ir::text
