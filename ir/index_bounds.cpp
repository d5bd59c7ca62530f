// What can be proved about an Index's value.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "ir/index_internal.hpp"

namespace kiln::ir {
namespace {

constexpr std::int64_t kLowest = Range().min;
constexpr std::int64_t kHighest = Range().max;

bool is_unbounded(std::int64_t bound) {
  return bound == kLowest || bound == kHighest;
}

std::int64_t add_bounds(std::int64_t a, std::int64_t b, std::int64_t unknown) {
  std::int64_t sum = 0;
  return is_unbounded(a) || is_unbounded(b) || __builtin_add_overflow(a, b, &sum) ? unknown : sum;
}

std::int64_t multiply_bounds(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (a == 0 || b == 0) {
    return 0;
  }
  if (is_unbounded(a) || is_unbounded(b) || __builtin_mul_overflow(a, b, &product)) {
    return (a < 0) != (b < 0) ? kLowest : kHighest;
  }
  return product;
}

// Proves `a >= 0` by replacing one atom at a time with its worst case, which may be symbolic.
class Prover {
 public:
  bool non_negative(const Index& a) {
    const Range range = a.range();
    if (range.min >= 0) {
      return true;
    }
    if (range.max < 0 || --fuel_ < 0) {
      return false;
    }
    const AtomPtr atom = next_to_eliminate(a);
    if (!atom) {
      return false;
    }
    Index scale;
    Index rest = a.offset();
    for (const Term& term : a.terms()) {
      const auto [first, last] =
          std::equal_range(term.factors.begin(), term.factors.end(), atom, atom_less);
      if (last - first > 1) {
        return false;
      }
      if (first == last) {
        rest = add_plainly(rest, Index::sum({term}, 0), 1);
      } else {
        scale = add_plainly(scale, cofactor(term, first - term.factors.begin()), 1);
      }
    }
    if (non_negative(scale)) {
      return holds_at_lowest(*atom, scale, rest);
    }
    return non_negative(-scale) && holds_at_highest(*atom, scale, rest);
  }

 private:
  // Variables go before the symbols that bound them, and compounds before their parts.
  static AtomPtr next_to_eliminate(const Index& a) {
    const auto priority = [](const Atom& atom) { return std::pair(!atom.uniform, atom.weight); };
    AtomPtr best;
    for (const Term& term : a.terms()) {
      for (const AtomPtr& factor : term.factors) {
        if (factor->kind != Atom::Kind::symbol && (!best || priority(*factor) >= priority(*best))) {
          best = factor;
        }
      }
    }
    return best;
  }

  bool holds_at(const Index& value, const Index& scale, const Index& rest) {
    return non_negative(add_plainly(rest, scale * value, 1));
  }

  // `scale * (x // m) + rest`, multiplied by m, with `m * (x // m)` at `x - slack`.
  bool holds_for_quotient(const Atom& atom, const Index& slack, const Index& scale,
                          const Index& rest) {
    return holds_at(atom.left - slack, scale, atom.right * (rest + 1) - 1);
  }

  bool holds_at_lowest(const Atom& atom, const Index& scale, const Index& rest) {
    if (atom.range.min != kLowest && holds_at(atom.range.min, scale, rest)) {
      return true;
    }
    switch (atom.kind) {
      case Atom::Kind::floor_div:
        return holds_for_quotient(atom, atom.right - 1, scale, rest);
      case Atom::Kind::min:
        return holds_at(atom.left, scale, rest) && holds_at(atom.right, scale, rest);
      case Atom::Kind::max:
        return holds_at(atom.left, scale, rest) || holds_at(atom.right, scale, rest);
      default:
        return false;
    }
  }

  bool holds_at_highest(const Atom& atom, const Index& scale, const Index& rest) {
    switch (atom.kind) {
      case Atom::Kind::variable:
        return holds_at(atom.left - 1, scale, rest);
      case Atom::Kind::floor_mod:
        return holds_at(atom.right - 1, scale, rest) ||
               (non_negative(atom.left) && holds_at(atom.left, scale, rest));
      case Atom::Kind::floor_div:
        return holds_for_quotient(atom, 0, scale, rest);
      case Atom::Kind::min:
        return holds_at(atom.left, scale, rest) || holds_at(atom.right, scale, rest);
      case Atom::Kind::max:
        return holds_at(atom.left, scale, rest) && holds_at(atom.right, scale, rest);
      default:
        return false;
    }
  }

  int fuel_ = 48;
};

// Whether `margin()` is never negative. If it or a bound of it overflows, that proves nothing.
template <class Margin>
bool proves_margin(const Margin& margin) {
  try {
    return Prover().non_negative(margin());
  } catch (const Error&) {
    return false;
  }
}

bool provably_at_most(const Index& a, const Index& b) {
  return proves_margin([&] { return b - a; });
}

}  // namespace

Range operator+(Range a, Range b) {
  return {add_bounds(a.min, b.min, kLowest), add_bounds(a.max, b.max, kHighest)};
}

Range operator*(Range a, Range b) {
  const auto [low, high] =
      std::minmax({multiply_bounds(a.min, b.min), multiply_bounds(a.min, b.max),
                   multiply_bounds(a.max, b.min), multiply_bounds(a.max, b.max)});
  // A product that overflowed is still not known to equal the extreme.
  return {std::min(low, kHighest - 1), std::max(high, kLowest + 1)};
}

Range quotient_range(Range a, Range positive) {
  const std::int64_t smallest = std::max<std::int64_t>(positive.min, 1);
  const std::int64_t largest = std::max(positive.max, smallest);
  return {a.min == kLowest ? kLowest : kiln::floor_div(a.min, a.min < 0 ? smallest : largest),
          a.max == kHighest ? kHighest : kiln::floor_div(a.max, a.max < 0 ? largest : smallest)};
}

bool provably_non_negative(const Index& a) {
  return proves_margin([margin = &a]() -> const Index& { return *margin; });
}

bool provably_less(const Index& a, const Index& b) {
  return a.range().max < b.range().min || proves_margin([&] { return add_plainly(b, a, -1) - 1; });
}

Index min(const Index& a, const Index& b) {
  if (provably_at_most(a, b)) {
    return a;
  }
  if (provably_at_most(b, a)) {
    return b;
  }
  const Range range = {std::min(a.range().min, b.range().min),
                       std::min(a.range().max, b.range().max)};
  return compare(a, b) > 0 ? make_compound(Atom::Kind::min, a, b, range)
                           : make_compound(Atom::Kind::min, b, a, range);
}

Index max(const Index& a, const Index& b) {
  if (provably_at_most(b, a)) {
    return a;
  }
  if (provably_at_most(a, b)) {
    return b;
  }
  // Slicing a slice clamps a size that is clamped already, and the inner bound then does nothing.
  const Index unshifted = a.with_offset(0);
  if (const Atom* inner = unshifted.atom(); inner != nullptr && inner->kind == Atom::Kind::max &&
                                            inner->right.constant() && b.constant()) {
    return max(inner->left + a.offset(),
               std::max(checked_add(inner->right.offset(), a.offset()), b.offset()));
  }
  const Range range = {std::max(a.range().min, b.range().min),
                       std::max(a.range().max, b.range().max)};
  return compare(a, b) > 0 ? make_compound(Atom::Kind::max, a, b, range)
                           : make_compound(Atom::Kind::max, b, a, range);
}

}  // namespace kiln::ir
