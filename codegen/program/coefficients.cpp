#include "codegen/program/coefficients.hpp"

#include <algorithm>

namespace kiln::codegen {

std::vector<ScaledProduct> by_variables(const ir::Index& index) {
  const auto same_atom = [](const ir::AtomPtr& a, const ir::AtomPtr& b) {
    return compare(*a, *b) == 0;
  };
  std::vector<ScaledProduct> parts;
  ir::Index uniform_part = index.offset();
  for (const ir::Term& term : index.terms()) {
    ScaledProduct part = {term.coefficient};
    for (const ir::AtomPtr& factor : term.factors) {
      if (factor->uniform) {
        part.coefficient = part.coefficient * ir::Index::of(factor);
      } else {
        part.factors.push_back(factor);
      }
    }
    const auto like = std::ranges::find_if(parts, [&](const ScaledProduct& other) {
      return std::ranges::equal(other.factors, part.factors, same_atom);
    });
    if (part.factors.empty()) {
      uniform_part = uniform_part + part.coefficient;
    } else if (like == parts.end()) {
      parts.push_back(std::move(part));
    } else {
      like->coefficient = like->coefficient + part.coefficient;
    }
  }
  parts.push_back({uniform_part});
  return parts;
}

}  // namespace kiln::codegen
