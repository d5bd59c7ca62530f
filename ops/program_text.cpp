#include "ops/program_text.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "ir/text/evaluator.hpp"
#include "ir/text/parser.hpp"
#include "ir/text/primitives.hpp"
#include "ops/nodes.hpp"
#include "ops/text/bindings.hpp"

namespace kiln::ops {
namespace {

// Literals and unused values make nodes that are no part of the graph.
constexpr std::int64_t kMaxNodesMade = 3 * kMaxGraphNodes;

Bindings all_bindings() {
  Bindings all = ir::text::primitive_operations();
  for (const Bindings& part : {elementwise_bindings(), array_bindings(), attention_bindings(),
                               network_bindings(), product_bindings()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

}  // namespace

ir::text::Library text_library() {
  static const Bindings bindings = all_bindings();
  const auto check_growth = [before = nodes_made()] {
    if (nodes_made() - before > kMaxNodesMade) {
      fail(ErrorKind::argument, "the program has more than {} operations", kMaxGraphNodes);
    }
  };
  return {bindings, check_growth};
}

ir::Graph parse_program(std::string_view text, std::string_view file, std::string_view function,
                        const std::map<std::string, std::int64_t>& sizes) {
  return ir::text::evaluate({text, file}, text_library(), function, sizes);
}

std::vector<std::string> runnable_functions(std::string_view text, std::string_view file) {
  const auto is_settled = [](const ir::text::Declaration& declaration) {
    return declaration.annotation || !declaration.default_value.empty();
  };
  const ir::text::Source source = {text, file};
  const ir::text::Module module = ir::text::parse(source);
  std::vector<std::string> names;
  for (const auto& [name, function] : module.functions) {
    if (std::ranges::all_of(function.declarations, is_settled)) {
      names.emplace_back(name);
    }
  }
  std::ranges::sort(names);
  return names.empty() ? std::vector<std::string>(1) : names;
}

}  // namespace kiln::ops
