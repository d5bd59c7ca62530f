// Walking, rewriting, evaluating and printing an Index.
#include <algorithm>
#include <limits>

#include "base/arithmetic.hpp"
#include "ir/index_internal.hpp"

namespace kiln::ir {
namespace {

Index apply(Atom::Kind kind, const Index& a, const Index& b) {
  switch (kind) {
    case Atom::Kind::floor_div:
      return floor_div(a, b);
    case Atom::Kind::floor_mod:
      return floor_mod(a, b);
    case Atom::Kind::min:
      return min(a, b);
    default:
      return max(a, b);
  }
}

// Empty if nothing in the atom is replaced.
std::optional<Index> substitute_in(const Atom& atom, const Replacement& replacement) {
  if (atom.is_leaf()) {
    return replacement(atom);
  }
  const Index left = substitute(atom.left, replacement);
  const Index right = substitute(atom.right, replacement);
  if (left == atom.left && right == atom.right) {
    return std::nullopt;
  }
  return apply(atom.kind, left, right);
}

bool mentions(const Term& term, const Atom& leaf);

bool mentions(const Index& a, const Atom& leaf) {
  return std::ranges::any_of(a.terms(), [&](const Term& term) { return mentions(term, leaf); });
}

bool mentions(const Term& term, const Atom& leaf) {
  return std::ranges::any_of(term.factors, [&](const AtomPtr& atom) {
    return atom->is_leaf() ? compare(*atom, leaf) == 0
                           : mentions(atom->left, leaf) || mentions(atom->right, leaf);
  });
}

std::string grouped(const Index& a) {
  const bool bare = a.constant() ? a.offset() >= 0 : a.atom() != nullptr && a.atom()->is_leaf();
  return bare ? a.to_string() : "(" + a.to_string() + ")";
}

std::string spell(const Atom& atom, bool alone) {
  switch (atom.kind) {
    case Atom::Kind::symbol:
      return atom.name;
    case Atom::Kind::variable:
      return fmt::format("i{}", atom.serial);
    case Atom::Kind::min:
    case Atom::Kind::max:
      return fmt::format("{}({}, {})", atom.kind == Atom::Kind::min ? "min" : "max",
                         atom.left.to_string(), atom.right.to_string());
    default:
      const std::string text = grouped(atom.left) +
                               (atom.kind == Atom::Kind::floor_div ? " // " : " % ") +
                               grouped(atom.right);
      return alone ? text : "(" + text + ")";
  }
}

void append_signed(std::string& text, std::int64_t coefficient, const std::string& factors) {
  std::string digits = std::to_string(coefficient);
  // The lowest integer keeps its sign, since text would read its digits alone as a u64.
  if (coefficient < 0 && coefficient != std::numeric_limits<std::int64_t>::min()) {
    digits.erase(0, 1);
    text += text.empty() ? "-" : " - ";
  } else if (!text.empty()) {
    text += " + ";
  }
  if (factors.empty()) {
    text += digits;
  } else {
    text += digits == "1" ? factors : digits + " * " + factors;
  }
}

}  // namespace

std::string Index::to_string() const {
  std::string text;
  for (const Term& term : terms()) {
    std::string factors;
    for (const AtomPtr& factor : term.factors) {
      factors += factors.empty() ? "" : " * ";
      factors += spell(*factor, term.factors.size() == 1 && term.coefficient == 1);
    }
    append_signed(text, term.coefficient, factors);
  }
  if (offset_ != 0 || text.empty()) {
    append_signed(text, offset_, "");
  }
  return text;
}

std::string to_string(std::span<const Index> indices) {
  std::string text;
  for (const Index& index : indices) {
    text += (text.empty() ? "" : ", ") + index.to_string();
  }
  return "[" + text + "]";
}

int weight_of(const Index& a) {
  int weight = 0;
  for (const Term& term : a.terms()) {
    for (const AtomPtr& factor : term.factors) {
      weight += factor->weight;
    }
  }
  return weight;
}

bool depends_on(const Index& a, const Index& leaf) {
  return leaf.atom() != nullptr && mentions(a, *leaf.atom());
}

void for_each_leaf(const Index& a, const std::function<void(const AtomPtr&)>& visit) {
  for (const Term& term : a.terms()) {
    for (const AtomPtr& factor : term.factors) {
      if (factor->is_leaf()) {
        visit(factor);
      } else {
        for_each_leaf(factor->left, visit);
        for_each_leaf(factor->right, visit);
      }
    }
  }
}

Index substitute(const Index& a, const Replacement& replacement) {
  Index change;
  for (const Term& term : a.terms()) {
    Index replaced = 1;
    Term kept = {term.coefficient};
    for (const AtomPtr& factor : term.factors) {
      if (const std::optional<Index> value = substitute_in(*factor, replacement)) {
        replaced = replaced * *value;
      } else {
        kept.factors.push_back(factor);
      }
    }
    if (kept.factors.size() < term.factors.size()) {
      const Index scale = kept.factors.empty() ? Index(term.coefficient) : Index::sum({kept}, 0);
      change = add_plainly(add_plainly(change, scale * replaced, 1), Index::sum({term}, 0), -1);
    }
  }
  return a + change;
}

Index substitute(const Index& a, std::span<const Index> leaves, std::span<const Index> values) {
  return substitute(a, [&](const Atom& atom) -> std::optional<Index> {
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      if (leaves[i].atom() != nullptr && compare(*leaves[i].atom(), atom) == 0) {
        return values[i];
      }
    }
    return std::nullopt;
  });
}

std::int64_t evaluate(const Index& a, const std::function<std::int64_t(const Atom&)>& value_of) {
  std::int64_t sum = a.offset();
  for (const Term& term : a.terms()) {
    std::int64_t product = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      const std::int64_t factor =
          atom->is_leaf()
              ? value_of(*atom)
              : apply(atom->kind, evaluate(atom->left, value_of), evaluate(atom->right, value_of))
                    .offset();
      product = checked_multiply(product, factor);
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

std::optional<Index> stride_of(const Index& a, const Index& variable) {
  Index stride;
  for (const Term& term : a.terms()) {
    if (variable.atom() == nullptr || !mentions(term, *variable.atom())) {
      continue;
    }
    const auto found = std::ranges::find_if(
        term.factors, [&](const AtomPtr& atom) { return compare(*atom, *variable.atom()) == 0; });
    if (found == term.factors.end()) {
      return std::nullopt;
    }
    stride = add_plainly(stride, cofactor(term, found - term.factors.begin()), 1);
  }
  return depends_on(stride, variable) ? std::nullopt : std::optional(stride);
}

Index product(std::span<const Index> sizes) {
  Index result = 1;
  for (const Index& size : sizes) {
    result = result * size;
  }
  return result;
}

Index flatten(std::span<const Index> position, std::span<const Index> shape) {
  Index offset;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + position[axis];
  }
  return offset;
}

Indices unflatten(const Index& offset, std::span<const Index> shape) {
  Indices position(shape.size());
  const auto outermost =
      std::ranges::find_if(shape, [](const Index& size) { return size != 1; }) - shape.begin();
  Index rest = offset;
  for (std::ptrdiff_t axis = std::ssize(shape) - 1; axis > outermost; --axis) {
    position[axis] = floor_mod(rest, shape[axis]);
    rest = floor_div(rest, shape[axis]);
  }
  if (outermost < std::ssize(shape)) {
    position[outermost] = rest;
  }
  return position;
}

}  // namespace kiln::ir
