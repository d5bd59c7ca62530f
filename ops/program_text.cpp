#include "ops/program_text.hpp"

#include "base/limits.hpp"
#include "ir/text/evaluator.hpp"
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

}  // namespace kiln::ops
