// What the files of the index algebra share.
#pragma once

#include "ir/index.hpp"

namespace kiln::ir {

// Limits that keep hostile arithmetic on dimensions from taking exponential time or deep recursion.
inline constexpr std::size_t kMaxTerms = 4096;
inline constexpr std::size_t kMaxFactors = 64;
inline constexpr int kMaxWeight = 4096;

inline bool atom_less(const AtomPtr& a, const AtomPtr& b) {
  return compare(*a, *b) < 0;
}

// Interval arithmetic that saturates.
Range operator+(Range a, Range b);
Range operator*(Range a, Range b);
Range quotient_range(Range a, Range positive);

/// `a + scale * b`, without `rejoin_digits`.
Index add_plainly(const Index& a, const Index& b, std::int64_t scale);

/// Undoes unflattening: `m * (x // m) + x % m` becomes `x`.
Index rejoin_digits(const Index& sum);

/// An atom of two operands, as it stands.
Index make_compound(Atom::Kind kind, const Index& left, const Index& right, Range range);

/// `term` with one of its factors left out.
Index cofactor(const Term& term, std::size_t factor);

}  // namespace kiln::ir
