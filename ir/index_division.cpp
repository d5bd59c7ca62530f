// Division and remainder: the rules that make reshapes cost nothing.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"
#include "ir/index_internal.hpp"

namespace kiln::ir {
namespace {

// A monomial is a Term that may have no factors.
std::optional<Term> as_monomial(const Index& a) {
  if (a.constant()) {
    return Term{a.offset()};
  }
  if (a.terms().size() == 1 && a.offset() == 0) {
    return a.terms()[0];
  }
  return std::nullopt;
}

Index from_monomial(Term monomial) {
  return monomial.factors.empty() ? Index(monomial.coefficient)
                                  : Index::sum({std::move(monomial)}, 0);
}

std::optional<Term> divide_exactly(const Term& a, const Term& b) {
  if (kiln::floor_mod(a.coefficient, b.coefficient) != 0 ||
      !std::includes(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                     atom_less)) {
    return std::nullopt;
  }
  Term quotient = {kiln::floor_div(a.coefficient, b.coefficient)};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), atom_less);
  return quotient;
}

/// `a == quotient * divisor + rest`.
struct Split {
  Index quotient;
  Index rest;
};

// Takes out the terms that are whole multiples of the divisor.
Split split_multiples(const Index& a, const Index& divisor) {
  Split split = {0, a};
  const Term leading = divisor.constant() ? Term{divisor.offset()} : divisor.terms().back();
  for (const Term& term : a.terms()) {
    if (const std::optional<Term> part = divide_exactly(term, leading)) {
      const Index quotient = from_monomial(*part);
      const Index rest = add_plainly(split.rest, quotient * divisor, -1);
      if (rest.terms().size() < split.rest.terms().size()) {
        split = {add_plainly(split.quotient, quotient, 1), rest};
      }
    }
  }
  // With the least value of the rest in [0, divisor), kernels can divide it without a sign.
  const std::int64_t least = split.rest.range().min;
  if (divisor.constant() && least != Range().min) {
    const std::int64_t wholes = kiln::floor_div(least, divisor.offset());
    split = {split.quotient + wholes, split.rest - checked_multiply(wholes, divisor.offset())};
  }
  return split;
}

bool is_digit(const Index& a, const Index& base) {
  return provably_non_negative(a) && provably_less(a, base);
}

/// `a == high * factor + low` with `low` in `[0, factor)`, and `divisor == factor * remaining`.
struct CommonFactor {
  Index factor;
  Index remaining;
  Index high;
  Index low;
};

std::optional<CommonFactor> find_common_factor(const Index& a, const Index& divisor) {
  const std::optional<Term> whole = as_monomial(divisor);
  if (!whole || whole->coefficient < 0) {
    return std::nullopt;
  }
  for (const Term& term : a.terms()) {
    Term common = {std::gcd(term.coefficient % whole->coefficient, whole->coefficient)};
    std::set_intersection(term.factors.begin(), term.factors.end(), whole->factors.begin(),
                          whole->factors.end(), std::back_inserter(common.factors), atom_less);
    const Index factor = from_monomial(common);
    if (factor == 1 || factor == divisor || factor.range().min < 0) {
      continue;
    }
    const Split split = split_multiples(a, factor);
    const std::optional<Term> remaining = divide_exactly(*whole, common);
    if (remaining && is_digit(split.rest, factor)) {
      return CommonFactor{factor, from_monomial(*remaining), split.quotient, split.rest};
    }
  }
  return std::nullopt;
}

std::optional<Index> exact_quotient(const Index& a, const Index& divisor) {
  const Split split = split_multiples(a, divisor);
  return split.rest == 0 ? std::optional(split.quotient) : std::nullopt;
}

bool contains_terms(const Index& sum, const Index& part) {
  return !part.constant() &&
         add_plainly(sum, part, -1).terms().size() + part.terms().size() == sum.terms().size();
}

// Joins `scale * (x % m)` to the digit above it, if `sum` holds that.
std::optional<Index> join_digit(const Index& sum, const Index& scale, const AtomPtr& digit) {
  const Index high = floor_div(digit->left, digit->right);
  const auto replace = [&](const Index& above, const Index& joined) -> std::optional<Index> {
    const Index both = scale * add_plainly(Index::of(digit), digit->right * above, 1);
    if (above.constant() || !contains_terms(sum, both)) {
      return std::nullopt;
    }
    const Index result = add_plainly(add_plainly(sum, both, -1), scale * joined, 1);
    return weight_of(result) < weight_of(sum) ? std::optional(result) : std::nullopt;
  };
  if (std::optional<Index> whole = replace(high, digit->left)) {
    return whole;
  }
  for (const Term& term : sum.terms()) {
    for (const AtomPtr& other : term.factors) {
      if (other->kind != Atom::Kind::floor_mod || other->left != high) {
        continue;
      }
      const Index joined = floor_mod(digit->left, digit->right * other->right);
      if (std::optional<Index> partial = replace(Index::of(other), joined)) {
        return partial;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Index cofactor(const Term& term, std::size_t factor) {
  Term rest = term;
  rest.factors.erase(rest.factors.begin() + static_cast<std::ptrdiff_t>(factor));
  return from_monomial(std::move(rest));
}

Index rejoin_digits(const Index& sum) {
  if (sum.terms().size() < 2) {
    return sum;
  }
  for (const Term& term : sum.terms()) {
    for (std::size_t i = 0; i < term.factors.size(); ++i) {
      if (term.factors[i]->kind != Atom::Kind::floor_mod) {
        continue;
      }
      if (const std::optional<Index> joined = join_digit(sum, cofactor(term, i), term.factors[i])) {
        return rejoin_digits(*joined);
      }
    }
  }
  return sum;
}

Index floor_div(const Index& a, const Index& b) {
  if (b.constant() && (a.constant() || b == 0)) {
    return kiln::floor_div(a.offset(), b.offset());
  }
  if (b == 1) {
    return a;
  }
  if (b.range().max < 0 || (b.range().max == 0 && !b.constant())) {
    return floor_div(-a, -b);
  }
  const auto [quotient, rest] = split_multiples(a, b);
  if (rest == 0 || is_digit(rest, b)) {
    return quotient;
  }
  if (const std::optional<CommonFactor> common = find_common_factor(rest, b)) {
    return quotient + floor_div(common->high, common->remaining);
  }
  const Index bare = rest.with_offset(0);
  if (const Atom* inner = bare.atom()) {
    if (inner->kind == Atom::Kind::floor_div) {
      return quotient + floor_div(inner->left + inner->right * rest.offset(), inner->right * b);
    }
    if (inner->kind == Atom::Kind::floor_mod && rest.offset() == 0) {
      if (const std::optional<Index> wholes = exact_quotient(inner->right, b)) {
        return quotient + floor_mod(floor_div(inner->left, b), *wholes);
      }
    }
  }
  const Range range = quotient_range(rest.range(), b.range());
  return add_plainly(quotient, make_compound(Atom::Kind::floor_div, rest, b, range), 1);
}

Index floor_mod(const Index& a, const Index& b) {
  if (b.constant() && (a.constant() || b == 0 || b == 1)) {
    return kiln::floor_mod(a.offset(), b.offset());
  }
  if (b.range().max < 0 || (b.range().max == 0 && !b.constant())) {
    return -floor_mod(-a, -b);
  }
  Index rest = split_multiples(a, b).rest;
  if (rest == 0 || is_digit(rest, b)) {
    return rest;
  }
  if (const std::optional<CommonFactor> common = find_common_factor(rest, b)) {
    return common->factor * floor_mod(common->high, common->remaining) + common->low;
  }
  for (const Term& term : rest.terms()) {
    const Atom& inner = *term.factors[0];
    if (term.factors.size() == 1 && inner.kind == Atom::Kind::floor_mod &&
        exact_quotient(inner.right * term.coefficient, b)) {
      const Index without = add_plainly(rest, Index::sum({term}, 0), -1);
      return floor_mod(add_plainly(without, inner.left, term.coefficient), b);
    }
  }
  const std::int64_t last = (b.range() + Range{-1, -1}).max;
  return make_compound(Atom::Kind::floor_mod, rest, b, {0, std::max<std::int64_t>(last, 0)});
}

Index ceil_div(const Index& a, const Index& b) {
  return floor_div(a + b - 1, b);
}

}  // namespace kiln::ir
