#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace kiln {

/// An integer function of a plan's symbols, as plain data: a postfix program. With no steps, 0.
struct Formula {
  enum class Op : std::uint8_t { constant, symbol, add, multiply, floor_div, floor_mod, min, max };

  struct Step {
    Op op = Op::constant;
    std::int64_t operand = 0;  ///< The constant, or the symbol's number.
  };

  std::vector<Step> steps;

  /// Throws if the arithmetic overflows. Allocates nothing for a formula of ordinary depth.
  std::int64_t evaluate(std::span<const std::int64_t> symbols) const;
};

}  // namespace kiln
