#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kiln/expr.hpp"

namespace kiln::ops {

/// One character an axis: its letter, or a digit for each axis that `...` stands for.
using Labels = std::string;

struct Subscripts {
  std::vector<Labels> operands;
  Labels result;
};

/// Reads einsum's "ij,jk->ik", and refuses it unless it suits the ranks of `operands`.
Subscripts parse_subscripts(std::string_view text, const std::vector<Expr>& operands);

}  // namespace kiln::ops
