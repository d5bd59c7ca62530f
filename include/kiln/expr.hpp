// The values of a program that is being traced. The operations on them are in ops.hpp.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <source_location>
#include <type_traits>
#include <vector>

#include "kiln/dtype.hpp"
#include "kiln/export.h"

namespace kiln {

namespace ir {
class Index;
struct Node;
}  // namespace ir
namespace ops {
struct Access;
}

class Tensor;

/// A size or a position: an integer, or a formula in the dimensions that are bound at each call.
class KILN_API Dim {
 public:
  template <std::integral Integer>
  Dim(Integer value) : constant_(static_cast<std::int64_t>(value)) {}

  /// The value, unless it depends on a named dimension.
  std::optional<std::int64_t> constant() const;

 private:
  friend struct ops::Access;

  std::int64_t constant_;
  std::shared_ptr<const ir::Index> formula_;  ///< Null for a constant.
};

KILN_API Dim operator+(const Dim& a, const Dim& b);
KILN_API Dim operator-(const Dim& a, const Dim& b);
KILN_API Dim operator-(const Dim& a);
KILN_API Dim operator*(const Dim& a, const Dim& b);
/// Integer division and its remainder. Both round down.
KILN_API Dim operator/(const Dim& a, const Dim& b);
KILN_API Dim operator%(const Dim& a, const Dim& b);

/// A shape, such as `{x.shape(0), 4, -1}` or that of a Tensor.
struct Dims : std::vector<Dim> {
  using std::vector<Dim>::vector;
  Dims(const std::vector<std::int64_t>& sizes) : std::vector<Dim>(sizes.begin(), sizes.end()) {}
};

/// A value in a program that is being traced. It holds no data and computes nothing.
class KILN_API Expr {
 public:
  /// Stands for `tensor`, which the expression keeps alive.
  Expr(const Tensor& tensor);

  DType dtype() const;
  int rank() const;
  Dims shape() const;
  /// A negative `axis` counts from the end, as it does everywhere.
  Dim shape(int axis, std::source_location where = std::source_location::current()) const;
  /// The number of elements.
  Dim size() const;

 private:
  friend struct ops::Access;
  friend class Operand;
  explicit Expr(std::shared_ptr<const ir::Node> node, std::shared_ptr<const ir::Node> number = {})
      : node_(std::move(node)), number_(std::move(number)) {}

  std::shared_ptr<const ir::Node> node_;
  /// The value in 64 bits, if it was made of literals and dimensions alone.
  std::shared_ptr<const ir::Node> number_;
};

/// What an operation takes: an Expr, a Tensor, a Dim or a number. It notes the caller's line, which
/// the operation's errors then name. A Dim or a number adopts the dtype of the tensor that it
/// meets.
class KILN_API Operand : public Expr {
 public:
  using Location = std::source_location;

  Operand(Expr expr, Location where = Location::current()) : Expr(std::move(expr)), where_(where) {}
  Operand(const Tensor& tensor, Location where = Location::current())
      : Expr(tensor), where_(where) {}
  Operand(const Dim& dim, Location where = Location::current());

  template <class Number>
    requires std::is_arithmetic_v<Number>
  Operand(Number number, Location where = Location::current())
      : Expr(literal(static_cast<Widest<Number>>(number))), where_(where) {}

 private:
  friend struct ops::Access;

  template <class Number>
  using WidestInteger = std::conditional_t<std::is_signed_v<Number>, std::int64_t, std::uint64_t>;
  template <class Number>
  using Widest = std::conditional_t<
      std::is_same_v<Number, bool>, bool,
      std::conditional_t<std::is_floating_point_v<Number>, double, WidestInteger<Number>>>;

  static Expr literal(bool value);
  static Expr literal(std::int64_t value);
  static Expr literal(std::uint64_t value);
  static Expr literal(double value);

  Location where_;
};

// These broadcast as NumPy does. `/` is true division; `%` has the sign of the divisor.
KILN_API Expr operator+(const Operand& a, const Operand& b);
KILN_API Expr operator-(const Operand& a, const Operand& b);
KILN_API Expr operator*(const Operand& a, const Operand& b);
KILN_API Expr operator/(const Operand& a, const Operand& b);
KILN_API Expr operator%(const Operand& a, const Operand& b);
KILN_API Expr operator&(const Operand& a, const Operand& b);
KILN_API Expr operator|(const Operand& a, const Operand& b);
KILN_API Expr operator^(const Operand& a, const Operand& b);
KILN_API Expr operator<<(const Operand& a, const Operand& b);
KILN_API Expr operator>>(const Operand& a, const Operand& b);
KILN_API Expr operator==(const Operand& a, const Operand& b);
KILN_API Expr operator!=(const Operand& a, const Operand& b);
KILN_API Expr operator<(const Operand& a, const Operand& b);
KILN_API Expr operator<=(const Operand& a, const Operand& b);
KILN_API Expr operator>(const Operand& a, const Operand& b);
KILN_API Expr operator>=(const Operand& a, const Operand& b);
KILN_API Expr operator-(const Operand& x);
KILN_API Expr operator~(const Operand& x);

}  // namespace kiln
