#include "codegen/program/assumptions.hpp"

#include <algorithm>

#include "codegen/program/coefficients.hpp"

namespace kiln::codegen {
namespace {

using ir::Index;

// Congruent to `index` modulo `factor`, with the remainders that don't matter to that opened up.
Index without_remainders(Index index, std::int64_t factor) {
  for (const ir::Term& term : index.terms()) {
    const ir::Atom& atom = *term.factors[0];
    if (term.factors.size() == 1 && atom.kind == ir::Atom::Kind::floor_mod &&
        floor_mod(atom.right * term.coefficient, factor) == 0) {
      return without_remainders(index + (atom.left - Index::of(term.factors[0])) * term.coefficient,
                                factor);
    }
  }
  return index;
}

// The remainders that must all be 0 for `index` to be a multiple of `factor`.
ir::Indices remainders_of(const Index& index, std::int64_t factor) {
  ir::Indices remainders;
  for (const ScaledProduct& part : by_variables(without_remainders(index, factor))) {
    const Index remainder = floor_mod(part.coefficient, factor);
    if (remainder != 0) {
      remainders.push_back(remainder);
    }
  }
  return remainders;
}

}  // namespace

bool Assumptions::at_most(const Index& uniform, std::int64_t limit) {
  const Index value = symbols_.revealed(uniform);
  const ir::Range range = value.range();
  if (range.max <= limit || range.min > limit || any_size_) {
    return range.max <= limit;
  }
  const bool holds = symbols_.example(value) <= limit;
  guard(value, holds ? ir::Range{.max = limit} : ir::Range{.min = limit + 1});
  return holds;
}

bool Assumptions::divisible(const Index& index, std::int64_t factor) {
  const ir::Indices remainders = remainders_of(index, factor);
  if (std::ranges::any_of(remainders,
                          [](const Index& remainder) { return remainder.range().min > 0; })) {
    return false;
  }
  return std::ranges::all_of(remainders,
                             [&](const Index& remainder) { return at_most(remainder, 0); });
}

bool Assumptions::require_non_negative(const Index& uniform) {
  guard(uniform, {.min = 0});
  return any_size_ || symbols_.example(uniform) >= 0;
}

void Assumptions::guard(const Index& value, ir::Range range) {
  const auto known = std::ranges::find(guards_, value, &Guard::value);
  if (known == guards_.end()) {
    guards_.push_back({value, range});
  } else {
    known->range = {std::max(known->range.min, range.min), std::min(known->range.max, range.max)};
  }
}

std::int64_t known_power_of_two(const Index& index, std::int64_t most) {
  while (most > 1 && !remainders_of(index, most).empty()) {
    most /= 2;
  }
  return most;
}

}  // namespace kiln::codegen
