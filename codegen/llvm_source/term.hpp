// Arithmetic on terms: each operator appends the LLVM instruction that suits their dtype.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <variant>

#include "codegen/llvm_source/function.hpp"

namespace kiln::codegen::llvm_source {

/// A term, or a number that takes the type of the term beside it. It converts implicitly so that
/// formulas read as they would on numbers.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Term term) : value_(std::move(term)) {}
  Operand(double real) : value_(real) {}
  template <std::integral Integer>
  Operand(Integer integer) : value_(static_cast<std::int64_t>(integer)) {}
  // NOLINTEND(google-explicit-constructor)

  const Term* term() const { return std::get_if<Term>(&value_); }
  Term like(const Term& model) const;

 private:
  std::variant<Term, double, std::int64_t> value_;
};

Term operator+(const Operand& a, const Operand& b);
Term operator-(const Operand& a, const Operand& b);
Term operator*(const Operand& a, const Operand& b);
Term operator/(const Operand& a, const Operand& b);
Term operator%(const Operand& a, const Operand& b);
Term operator&(const Operand& a, const Operand& b);
Term operator|(const Operand& a, const Operand& b);
Term operator^(const Operand& a, const Operand& b);
Term operator<<(const Operand& a, const Operand& b);
Term operator>>(const Operand& a, const Operand& b);
Term operator-(const Term& a);

/// As in C, NaN makes each of these false but `not_equal`.
Term less(const Operand& a, const Operand& b);
Term less_equal(const Operand& a, const Operand& b);
Term equal(const Operand& a, const Operand& b);
Term not_equal(const Operand& a, const Operand& b);
Term is_nan(const Term& x);

Term select(const Term& condition, const Operand& a, const Operand& b);

/// `x`, limited to `bound`; `x` if either is NaN. Each is one instruction on x86.
Term at_most(const Term& x, const Operand& bound);
Term at_least(const Term& x, const Operand& bound);

/// Calls `llvm.NAME`, whose result has the type of its first argument.
Term intrinsic(std::string_view name, std::initializer_list<Term> arguments);

/// C's conversion. f16 and bf16 are not for this function.
Term convert(const Term& x, DType to);
Term reinterpret(const Term& x, DType to);

/// The bits of `x`, as the unsigned integer of its width.
Term bits_of(const Term& x);

Term splat(const Term& x, int lanes);
Term lane_of(const Term& x, int lane);
Term compose(std::span<const Term> lanes);
Term any_lane(const Term& condition);

/// Runs `body` for a counter that goes from `begin` in steps of `step` while it is below `end`.
void count(const Term& begin, const Term& end, const Operand& step,
           const std::function<void(const Term&)>& body);

/// Runs `body` on each lane of `operands` in turn, and collects its results if it has any. It is a
/// loop, which LLVM compiles far sooner than a copy for each lane.
using LaneBody = std::function<std::optional<Term>(std::span<const Term>)>;
std::optional<Term> for_each_lane(std::span<const Term> operands, const LaneBody& body);

/// Applies the C maths library's function of that name to each lane.
Term library_call(std::string_view name, std::span<const Term> arguments);

}  // namespace kiln::codegen::llvm_source
