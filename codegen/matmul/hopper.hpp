// The configurations of templates/hopper.cuh.
#pragma once

#include <string>

#include "codegen/matmul/problem.hpp"

namespace kiln::codegen::matmul {

struct HopperShape {
  static constexpr int kSlabRows = 64;
  static constexpr int kStepBytes = 128;
  static constexpr int kPatchWidth = 64;  ///< Where it divides the tile's.

  int slabs = 1;    ///< That one warp group has.
  int columns = 0;  ///< Of each product.
  bool take_turns = false;
  int cluster_rows = 1;
  int cluster_columns = 1;
  int splits = 1;
  bool has_halo = false;  ///< See boxes.hpp.

  int rows() const { return kSlabRows * slabs * (take_turns ? 1 : 2); }
  int cluster() const { return cluster_rows * cluster_columns; }
  /// In a convolution, the windows that one block loads at once.
  int box_rows() const { return has_halo ? kSlabRows : rows() / cluster_columns; }
  /// Rows past the end cost the copy engine as much as real ones, and their sums are never used.
  int rows_loaded(std::int64_t problem_rows) const;
  std::string name() const;
};

/// Whether the instruction can't read the operand where it is, and how it is to lie once it can.
struct HopperOperand {
  bool is_staged = false;
  bool along_depth = true;
};

HopperOperand hopper_operand(const Problem& problem, int operand);

/// The instructions that one slab takes for a step: four, but for a convolution of few channels.
int instructions_in_step(const Problem& problem);

void emit_hopper(Problem problem, const HopperShape& shape);

}  // namespace kiln::codegen::matmul
