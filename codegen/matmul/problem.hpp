// A matmul's body as its schedules see it, and the ways in which they rewrite it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen::matmul {

/// An operand that is plainly in memory. Its lines are the left one's rows or the right one's
/// columns.
struct Matrix {
  int tensor = 0;
  ir::Index start;
  ir::Indices batch_strides;
  ir::Index line_stride;
  ir::Index depth_stride;

  bool along_depth() const { return depth_stride == 1; }
  /// That of the axis which is not contiguous.
  const ir::Index& stride() const { return along_depth() ? line_stride : depth_stride; }
};

/// The sizes to choose a schedule for. A named one is rounded up to one of a few, under a guard.
struct Sizes {
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t depth = 1;
};

/// `size`, or if it is named the first of `classes` that it is within, or else twice the last.
std::int64_t estimate(Assumptions& assumptions, const ir::Index& size,
                      std::span<const int> classes);

/// Operand 0 is the left one. The others are on the right, one for each product.
class Problem {
 public:
  Problem(ProgramBuilder& program, Body body);

  ProgramBuilder& program() const { return *program_; }
  const Body& body() const { return body_; }

  ir::Axes batch() const { return {body_.rows.begin(), body_.rows.end() - 2}; }
  const ir::Axis& rows() const { return *(body_.rows.end() - 2); }
  const ir::Axis& columns() const { return body_.rows.back(); }
  const ir::Axis& depth() const { return body_.columns[0]; }
  const ir::Axis& lines(int operand) const { return operand == 0 ? rows() : columns(); }

  int products() const { return static_cast<int>(body_.products.size()); }
  int operands() const { return 1 + products(); }
  int step_of(int operand) const;
  DType input_dtype() const { return body_.steps[step_of(0)].dtype; }
  DType sum_dtype() const { return body_.steps[body_.products[0].sum].dtype; }

  /// Whether no size is 0, and each is small enough for a template's 32-bit arithmetic.
  bool has_ordinary_sizes() const;
  bool has_fixed_sizes() const;
  Sizes sizes() const;
  /// The same for a size that may well be 1.
  std::int64_t estimate_of_few(const ir::Index& size) const;
  std::string describe() const;

  /// What the left operand is windows of, unless it is a plain matrix; see convolution.hpp.
  const Image* image() const { return body_.image ? &*body_.image : nullptr; }
  int image_tensor() const { return loads_of(step_of(0)).at(0).number; }

  /// What computing one element of an operand reads from memory; 0 for what is broadcast.
  double loaded_bytes(int operand) const;
  /// What the epilogue reads and writes for one element.
  int epilogue_bytes() const;
  /// Roughly its instructions, but for the casts that any has.
  int epilogue_cost() const;

  /// The operand, if it is read as it is.
  std::optional<Matrix> strided_matrix(int operand) const;
  /// The same, if one axis is contiguous too, and every run starts at a multiple of 16 bytes.
  std::optional<Matrix> matrix(int operand) const;

  /// Whether the operand's widest load moves along the lines rather than the depth.
  bool is_read_along_lines(int operand) const;

  /// Turns the product round, which needs there to be just one.
  void swap_sides();

  /// Has the operand read from a new temporary of `dtype`, whose runs are padded to cache lines.
  /// Returns the elementwise body that must fill it first, with the contiguous axis last.
  Body stage(int operand, DType dtype, bool along_depth);

  /// Has the left operand be windows of another tensor. Its step then names the tensor but not the
  /// padding, so only a template that reads `image` can follow.
  void replace_image(Image image, int tensor, DType dtype);

  /// Sums over `axis`, at each place of which the old depth is `value`.
  void replace_depth(const ir::Axis& axis, const ir::Index& value);

  /// Adds a first batch axis of `splits`, and has each store its sums rather than finish them. The
  /// schedule is to give each a part of the depth. Returns the reduction that must follow.
  Body split_depth(const ir::Index& splits);

  /// The same work for the schedules that know nothing of matrices.
  Body as_reduction() const;

 private:
  /// The loads that `step` needs.
  std::vector<Step> loads_of(int step) const;

  ProgramBuilder* program_;
  Body body_;
};

}  // namespace kiln::codegen::matmul
