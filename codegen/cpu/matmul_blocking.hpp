#pragma once

#include <string>

#include "codegen/matmul/problem.hpp"

namespace kiln::codegen::cpu {

/// How a packed matmul is cut up. A task computes a tile of the result, which is strips of rows by
/// panels of columns. The sums where a strip meets a panel fill the registers.
struct Blocking {
  int lanes = 1;
  int strip_rows = 1;
  int panel_vectors = 1;   ///< For each product.
  std::int64_t depth = 1;  ///< How much is packed at a time; a multiple of the lanes.
  /// If not, so few rows use the right operands that they are read where they are.
  bool packs_panels = true;

  /// Of a tile.
  ir::Index strips;
  ir::Index panels;

  /// What is packed next is prefetched while multiplying: after every `stint` steps of the depth,
  /// so many cache lines of the left operand and of each right one.
  std::int64_t stint = 1;
  int left_prefetches = 0;
  int right_prefetches = 0;

  int splits = 1;  ///< How many tasks share the depth of a tile.

  int panel_columns() const { return panel_vectors * lanes; }
  ir::Index tile_rows() const { return strips * strip_rows; }
  ir::Index tile_columns() const { return panels * panel_columns(); }
  std::string describe() const;
};

Blocking choose_blocking(const matmul::Problem& problem);

}  // namespace kiln::codegen::cpu
