#include "base/formula.hpp"

#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"

namespace kiln {
namespace {

constexpr std::size_t kOrdinaryDepth = 64;

std::int64_t combine(Formula::Op op, std::int64_t a, std::int64_t b) {
  switch (op) {
    case Formula::Op::add:
      return checked_add(a, b);
    case Formula::Op::multiply:
      return checked_multiply(a, b);
    case Formula::Op::floor_div:
      return b == -1 ? checked_multiply(a, b) : floor_div(a, b);
    case Formula::Op::floor_mod:
      return floor_mod(a, b);
    case Formula::Op::min:
      return std::min(a, b);
    case Formula::Op::max:
      return std::max(a, b);
    default:
      internal_error("a formula has an unknown operation");
  }
}

// `stack` has room for the deepest point of a well-formed formula.
std::int64_t run(std::span<const Formula::Step> steps, std::span<const std::int64_t> symbols,
                 std::span<std::int64_t> stack) {
  std::size_t depth = 0;
  for (const auto& [op, operand] : steps) {
    if (op == Formula::Op::constant || op == Formula::Op::symbol) {
      const bool is_symbol = op == Formula::Op::symbol;
      ensure(depth < stack.size(), "a formula has too many operands");
      ensure(!is_symbol || (operand >= 0 && operand < std::ssize(symbols)),
             "a formula uses an unknown symbol");
      stack[depth++] = is_symbol ? symbols[operand] : operand;
    } else {
      ensure(depth >= 2, "a formula has too few operands");
      --depth;
      stack[depth - 1] = combine(op, stack[depth - 1], stack[depth]);
    }
  }
  ensure(depth == 1, "a formula does not give one value");
  return stack[0];
}

}  // namespace

std::int64_t Formula::evaluate(std::span<const std::int64_t> symbols) const {
  if (steps.empty()) {
    return 0;
  }
  const std::size_t operands = steps.size() / 2 + 1;
  if (operands <= kOrdinaryDepth) {
    std::array<std::int64_t, kOrdinaryDepth> stack;
    return run(steps, symbols, stack);
  }
  std::vector<std::int64_t> stack(operands);
  return run(steps, symbols, stack);
}

}  // namespace kiln
