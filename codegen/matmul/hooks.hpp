// What the matmul templates are given: their constants, and the epilogue.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>
#include <string_view>

#include "codegen/matmul/problem.hpp"
#include "codegen/schedule/kernel_writer.hpp"

namespace kiln::codegen::matmul {

/// No tile, with its partner in a cluster, reaches further past the end.
inline constexpr int kLargestOverhang = 512;

/// The text that precedes a kernel: constants, and then the templates that use them.
class Definitions {
 public:
  /// Starts with the constants that every template has. It is to read operands of `dtype`.
  Definitions(const Problem& problem, DType dtype);
  Definitions(const Target& target, DType dtype, DType sum);

  void constant(std::string_view name, std::int64_t value);
  void append(std::string_view text);

  std::string text() && { return std::move(text_); }

 private:
  std::string text_;
};

/// How the epilogue takes its sums; see templates/patch.cuh.
struct Patch {
  static constexpr int kRows = 16;

  Patch(const Problem& problem, int columns);

  /// With its padding.
  static constexpr int bytes_for(int row_bytes) { return (kRows + 1) * row_bytes; }

  /// Adds its constants and its template.
  void define(Definitions& definitions) const;

  int columns;
  int lanes = 1;
  int point_rows = 1;
  int points = 1;
  int bytes = 0;
};

struct FoundRow {
  ir::Index row;
  Value exists;
};

/// For a template that takes the rows in an order of its own, with gaps.
struct RowFinder {
  ir::Index rows;  ///< How many it counts.
  /// The product's row for the one that it counts as `first + further`.
  std::function<FoundRow(const ir::Index& first, std::int64_t further)> find;
};

/// The hook that `finish_patch` calls.
Value patch_epilogue(KernelWriter& writer, const Problem& problem, const Patch& patch,
                     const RowFinder* finder = nullptr);

/// Emits the epilogue for `points` vectors, `point_rows` apart, whose sums are in the array `sums`.
/// The row and the column may be past the end.
void emit_epilogue(KernelWriter& writer, const Problem& problem, const ir::Indices& batch,
                   const ir::Index& row, const ir::Index& column, int lanes, int points,
                   int point_rows, const RowFinder* finder = nullptr);

/// A parameter of a hook, which is below `extent`.
ir::Index hook_parameter(KernelWriter& writer, std::string name, const ir::Index& extent);

}  // namespace kiln::codegen::matmul
