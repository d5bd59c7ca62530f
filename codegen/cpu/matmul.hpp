#pragma once

#include "codegen/matmul/problem.hpp"

namespace kiln::codegen::cpu {

/// Adds the launches of whichever of the CPU's schedules suits a matmul.
void schedule_product(matmul::Problem problem);

/// For operands that are each used many times.
void schedule_packed_product(matmul::Problem problem);

/// For a few rows, where both operands are read along the depth.
void schedule_dot_products(const matmul::Problem& problem);

}  // namespace kiln::codegen::cpu
