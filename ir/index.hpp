// The index algebra: integer expressions for sizes, strides and positions.
//
// An Index is a polynomial over atoms, kept in one canonical form, so that equal expressions
// usually compare equal. Division and remainder are simplified as they are built, using what is
// known of each atom's range.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln::ir {

struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

/// Inclusive bounds. The extremes of int64 stand for "unbounded".
struct Range {
  std::int64_t min = std::numeric_limits<std::int64_t>::min();
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
};

/// `coefficient` times the product of `factors`, which are sorted and not empty.
struct Term {
  std::int64_t coefficient = 1;
  std::vector<AtomPtr> factors;
};

class Index {
 public:
  Index(std::int64_t constant = 0) : offset_(constant) {}

  /// A number that the host knows at each call: a named dimension or a stride. Symbols of one name
  /// are equal.
  static Index symbol(std::string name, Range range = {.min = 0});

  /// A new position in `[0, extent)`, which only a kernel knows. If `extent` is 1 it is just 0.
  static Index variable(const Index& extent);

  static Index of(AtomPtr atom);

  /// The sum of `terms`, in any order, and `offset`.
  static Index sum(std::vector<Term> terms, std::int64_t offset);

  /// The expression is the sum of its terms and its offset.
  std::span<const Term> terms() const;
  std::int64_t offset() const { return offset_; }
  Index with_offset(std::int64_t offset) const;

  std::optional<std::int64_t> constant() const;

  /// The atom, if the expression is just that; else null.
  const Atom* atom() const;

  /// Whether it holds no variable, so that the host can evaluate it.
  bool is_uniform() const;

  Range range() const;
  std::size_t hash() const;

  /// Python syntax, such as "(N + 1) // 2", with `min` and `max`.
  std::string to_string() const;

  /// Compares the expressions, not their values.
  friend bool operator==(const Index& a, const Index& b);

 private:
  struct Polynomial;

  std::shared_ptr<const Polynomial> polynomial_;
  std::int64_t offset_ = 0;
};

struct Atom {
  enum class Kind : std::uint8_t { symbol, variable, floor_div, floor_mod, min, max };

  Kind kind = Kind::symbol;
  std::string name;          ///< Of a symbol.
  std::uint64_t serial = 0;  ///< Of a variable: its identity.
  Index left;                ///< The first operand, or a variable's extent.
  Index right;
  Range range;
  bool uniform = true;
  int weight = 1;  ///< The atoms in it, itself included.
  std::size_t hash = 0;

  bool is_leaf() const { return kind == Kind::symbol || kind == Kind::variable; }
};

/// A total order: negative, zero or positive.
int compare(const Atom& a, const Atom& b);
int compare(const Index& a, const Index& b);

// These throw a shape error if a coefficient overflows.
Index operator+(const Index& a, const Index& b);
Index operator-(const Index& a, const Index& b);
Index operator-(const Index& a);
Index operator*(const Index& a, const Index& b);

/// As Python's `//` and `%`. A symbolic divisor is taken to be positive.
Index floor_div(const Index& a, const Index& b);
Index floor_mod(const Index& a, const Index& b);
Index ceil_div(const Index& a, const Index& b);
Index min(const Index& a, const Index& b);
Index max(const Index& a, const Index& b);

/// True only if it holds for every value of the symbols and variables.
bool provably_non_negative(const Index& a);
bool provably_less(const Index& a, const Index& b);

/// The atoms in `a`, nested ones included: a measure of what it costs to compute.
int weight_of(const Index& a);

/// Whether the symbol or variable `leaf` occurs in `a`.
bool depends_on(const Index& a, const Index& leaf);

/// Calls `visit` for each occurrence of a symbol or variable.
void for_each_leaf(const Index& a, const std::function<void(const AtomPtr&)>& visit);

/// Replaces each symbol or variable for which `replacement` has an answer, and simplifies.
using Replacement = std::function<std::optional<Index>(const Atom&)>;
Index substitute(const Index& a, const Replacement& replacement);
Index substitute(const Index& a, std::span<const Index> leaves, std::span<const Index> values);

/// The value of `a`, given that of each symbol and variable.
std::int64_t evaluate(const Index& a, const std::function<std::int64_t(const Atom&)>& value_of);

/// How much `a` grows when `variable` grows by one, if `a` is linear in it.
std::optional<Index> stride_of(const Index& a, const Index& variable);

/// One index an axis: a shape, or a position in one.
using Indices = std::vector<Index>;

Index product(std::span<const Index> sizes);

/// The row-major offset of `position` in `shape`, and its inverse.
Index flatten(std::span<const Index> position, std::span<const Index> shape);
Indices unflatten(const Index& offset, std::span<const Index> shape);

/// "[N, 4096]".
std::string to_string(std::span<const Index> indices);

}  // namespace kiln::ir
