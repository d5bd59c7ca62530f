#pragma once

#include <array>

#include "kiln/expr.hpp"

namespace kiln::ops {

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), elementwise on u32 words.
std::array<Expr, 4> philox(std::array<Expr, 4> counter, std::array<Expr, 2> key);

}  // namespace kiln::ops
