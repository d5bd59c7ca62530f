#include "codegen/program/symbols.hpp"

#include "base/error.hpp"

namespace kiln::codegen {

using ir::Atom;
using ir::Index;

void Symbols::declare(plan::Symbol symbol, std::int64_t example) {
  if (numbers_.emplace(symbol.name, declared_.size()).second) {
    declared_.push_back(std::move(symbol));
    examples_.push_back(example);
  }
}

// Symbols are ordered by name, so the padding keeps them in the order of their making. The space
// keeps them apart from any name of the user's.
Index Symbols::hide(const Index& value, ir::Range range) {
  std::string name = fmt::format("hidden {:09}", hidden_.size());
  hidden_.emplace(name, revealed(value));
  return Index::symbol(std::move(name), range);
}

Index Symbols::revealed(const Index& uniform) const {
  return substitute(uniform, [&](const Atom& atom) -> std::optional<Index> {
    const auto found = hidden_.find(atom.name);
    return found == hidden_.end() ? std::nullopt : std::optional(found->second);
  });
}

Formula Symbols::formula(const Index& uniform) const {
  Formula formula;
  append(revealed(uniform), formula);
  return formula;
}

std::int64_t Symbols::example(const Index& uniform) const {
  return formula(uniform).evaluate(examples_);
}

void Symbols::append(const Index& index, Formula& formula) const {
  formula.steps.push_back({Formula::Op::constant, index.offset()});
  for (const ir::Term& term : index.terms()) {
    formula.steps.push_back({Formula::Op::constant, term.coefficient});
    for (const ir::AtomPtr& factor : term.factors) {
      append(*factor, formula);
      formula.steps.push_back({Formula::Op::multiply});
    }
    formula.steps.push_back({Formula::Op::add});
  }
}

void Symbols::append(const Atom& atom, Formula& formula) const {
  ensure(atom.uniform, "the host can't evaluate a kernel's variable");
  if (atom.is_leaf()) {
    formula.steps.push_back({Formula::Op::symbol, numbers_.at(atom.name)});
    return;
  }
  append(atom.left, formula);
  append(atom.right, formula);
  switch (atom.kind) {
    case Atom::Kind::floor_div:
      return formula.steps.push_back({Formula::Op::floor_div});
    case Atom::Kind::floor_mod:
      return formula.steps.push_back({Formula::Op::floor_mod});
    case Atom::Kind::min:
      return formula.steps.push_back({Formula::Op::min});
    default:
      return formula.steps.push_back({Formula::Op::max});
  }
}

}  // namespace kiln::codegen
