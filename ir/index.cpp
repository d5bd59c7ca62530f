// The canonical form of an Index, and its ring operations.
#include "ir/index.hpp"

#include <algorithm>
#include <atomic>

#include "base/arithmetic.hpp"
#include "base/hash.hpp"
#include "ir/index_internal.hpp"

namespace kiln::ir {

struct Index::Polynomial {
  std::vector<Term> terms;
  Range range = {0, 0};
  std::size_t hash = 0;
  bool uniform = true;
};

namespace {

template <class T>
int three_way(const T& a, const T& b) {
  if (a == b) {
    return 0;
  }
  return a < b ? -1 : 1;
}

int compare_factors(const Term& a, const Term& b) {
  for (std::size_t i = 0; i < std::min(a.factors.size(), b.factors.size()); ++i) {
    if (const int order = compare(*a.factors[i], *b.factors[i])) {
      return order;
    }
  }
  return three_way(a.factors.size(), b.factors.size());
}

void merge_like_terms(std::vector<Term>& terms) {
  std::sort(terms.begin(), terms.end(),
            [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  std::size_t kept = 0;
  for (std::size_t next = 0; next < terms.size(); ++next) {
    if (kept > 0 && compare_factors(terms[kept - 1], terms[next]) == 0) {
      terms[kept - 1].coefficient =
          checked_add(terms[kept - 1].coefficient, terms[next].coefficient);
    } else {
      std::swap(terms[kept++], terms[next]);
    }
  }
  terms.resize(kept);
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
}

void append_scaled(std::vector<Term>& terms, const Index& a, std::int64_t scale) {
  if (scale == 0) {
    return;
  }
  for (const Term& term : a.terms()) {
    terms.push_back({checked_multiply(term.coefficient, scale), term.factors});
  }
}

}  // namespace

Index Index::symbol(std::string name, Range range) {
  const std::size_t hash = std::hash<std::string>()(name);
  return of(std::make_shared<Atom>(Atom{.name = std::move(name), .range = range, .hash = hash}));
}

Index Index::variable(const Index& extent) {
  static std::atomic<std::uint64_t> next_serial = 1;
  const std::uint64_t serial = next_serial.fetch_add(1, std::memory_order_relaxed);
  // An extent such as min(N, 1) gets a true variable, or nothing could be seen to run along its
  // axis.
  const std::int64_t last =
      std::max<std::int64_t>((extent.range() + Range{-1, -1}).max, extent.constant() ? 0 : 1);
  return of(std::make_shared<Atom>(Atom{.kind = Atom::Kind::variable,
                                        .serial = serial,
                                        .left = extent,
                                        .range = {0, last},
                                        .uniform = false,
                                        .hash = hash_combine(0, serial)}));
}

Index Index::of(AtomPtr atom) {
  if (atom->range.min == atom->range.max) {
    return atom->range.min;
  }
  std::vector<Term> terms(1);
  terms[0].factors.push_back(std::move(atom));
  return sum(std::move(terms), 0);
}

Index Index::sum(std::vector<Term> terms, std::int64_t offset) {
  merge_like_terms(terms);
  Index result(offset);
  if (terms.empty()) {
    return result;
  }
  auto polynomial = std::make_shared<Polynomial>();
  for (const Term& term : terms) {
    Range range = {term.coefficient, term.coefficient};
    polynomial->hash = hash_combine(polynomial->hash, term.coefficient);
    for (const AtomPtr& factor : term.factors) {
      range = range * factor->range;
      polynomial->hash = hash_combine(polynomial->hash, factor->hash);
      polynomial->uniform = polynomial->uniform && factor->uniform;
    }
    polynomial->range = polynomial->range + range;
  }
  polynomial->terms = std::move(terms);
  result.polynomial_ = std::move(polynomial);
  return result;
}

std::span<const Term> Index::terms() const {
  return polynomial_ ? std::span<const Term>(polynomial_->terms) : std::span<const Term>();
}

std::optional<std::int64_t> Index::constant() const {
  return polynomial_ ? std::nullopt : std::optional(offset_);
}

const Atom* Index::atom() const {
  const std::span<const Term> all = terms();
  const bool lone =
      offset_ == 0 && all.size() == 1 && all[0].coefficient == 1 && all[0].factors.size() == 1;
  return lone ? all[0].factors[0].get() : nullptr;
}

bool Index::is_uniform() const {
  return !polynomial_ || polynomial_->uniform;
}

Range Index::range() const {
  const Range own = {offset_, offset_};
  return polynomial_ ? polynomial_->range + own : own;
}

std::size_t Index::hash() const {
  return hash_combine(polynomial_ ? polynomial_->hash : 0, offset_);
}

Index Index::with_offset(std::int64_t offset) const {
  Index result = *this;
  result.offset_ = offset;
  return result;
}

bool operator==(const Index& a, const Index& b) {
  return a.offset_ == b.offset_ &&
         (a.polynomial_ == b.polynomial_ || (a.hash() == b.hash() && compare(a, b) == 0));
}

// The order ignores hashes, which differ from run to run, so generated source never does.
int compare(const Atom& a, const Atom& b) {
  if (&a == &b) {
    return 0;
  }
  if (a.kind != b.kind) {
    return three_way(a.kind, b.kind);
  }
  if (a.kind == Atom::Kind::symbol) {
    return a.name.compare(b.name);
  }
  if (a.kind == Atom::Kind::variable) {
    return three_way(a.serial, b.serial);
  }
  const int order = compare(a.left, b.left);
  return order != 0 ? order : compare(a.right, b.right);
}

int compare(const Index& a, const Index& b) {
  const std::span<const Term> left = a.terms();
  const std::span<const Term> right = b.terms();
  if (left.size() != right.size()) {
    return three_way(left.size(), right.size());
  }
  for (std::size_t i = 0; i < left.size() && left.data() != right.data(); ++i) {
    if (const int order = compare_factors(left[i], right[i])) {
      return order;
    }
    if (const int order = three_way(left[i].coefficient, right[i].coefficient)) {
      return order;
    }
  }
  return three_way(a.offset(), b.offset());
}

Index add_plainly(const Index& a, const Index& b, std::int64_t scale) {
  const std::int64_t offset = checked_add(a.offset(), checked_multiply(b.offset(), scale));
  if (b.constant()) {
    return a.with_offset(offset);
  }
  if (a.constant() && scale == 1) {
    return b.with_offset(offset);
  }
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  append_scaled(terms, a, 1);
  append_scaled(terms, b, scale);
  return Index::sum(std::move(terms), offset);
}

Index operator+(const Index& a, const Index& b) {
  const Index sum = add_plainly(a, b, 1);
  return a.constant() || b.constant() ? sum : rejoin_digits(sum);
}

Index operator-(const Index& a, const Index& b) {
  const Index difference = add_plainly(a, b, -1);
  return a.constant() || b.constant() ? difference : rejoin_digits(difference);
}

Index operator-(const Index& a) {
  return add_plainly(0, a, -1);
}

Index operator*(const Index& a, const Index& b) {
  if (a.constant()) {
    return add_plainly(0, b, a.offset());
  }
  if (b.constant()) {
    return add_plainly(0, a, b.offset());
  }
  if (a.terms().size() * b.terms().size() > kMaxTerms) {
    fail(ErrorKind::shape, "an expression of dimensions has more than {} terms", kMaxTerms);
  }
  std::vector<Term> terms;
  append_scaled(terms, a, b.offset());
  append_scaled(terms, b, a.offset());
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      if (left.factors.size() + right.factors.size() > kMaxFactors) {
        fail(ErrorKind::shape, "a product has more than {} dimensions", kMaxFactors);
      }
      Term& term = terms.emplace_back(Term{checked_multiply(left.coefficient, right.coefficient)});
      std::merge(left.factors.begin(), left.factors.end(), right.factors.begin(),
                 right.factors.end(), std::back_inserter(term.factors), atom_less);
    }
  }
  return Index::sum(std::move(terms), checked_multiply(a.offset(), b.offset()));
}

Index make_compound(Atom::Kind kind, const Index& left, const Index& right, Range range) {
  const int weight = 1 + weight_of(left) + weight_of(right);
  if (weight > kMaxWeight) {
    fail(ErrorKind::shape, "an expression of dimensions has more than {} parts", kMaxWeight);
  }
  const std::size_t hash =
      hash_combine(hash_combine(left.hash(), right.hash()), static_cast<int>(kind));
  return Index::of(std::make_shared<Atom>(Atom{.kind = kind,
                                               .left = left,
                                               .right = right,
                                               .range = range,
                                               .uniform = left.is_uniform() && right.is_uniform(),
                                               .weight = weight,
                                               .hash = hash}));
}

}  // namespace kiln::ir
