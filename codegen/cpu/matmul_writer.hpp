#pragma once

#include <functional>
#include <vector>

#include "codegen/matmul/problem.hpp"
#include "codegen/schedule/point.hpp"

namespace kiln::codegen::cpu {

/// The lanes of a register of sums, halved while that still holds all of `extent`.
int sum_lanes(const matmul::Problem& problem, std::int64_t extent);

/// How many sums a matmul keeps in registers. The others are for its operands.
int sum_registers(const Target& target);

/// A matmul kernel in the making. Its sums wait on the stack for the epilogue: a row of them has a
/// run of `columns` for each product.
class MatmulWriter {
 public:
  using VectorBody = std::function<void(const ir::Index& vector, Value mask)>;

  MatmulWriter(const matmul::Problem& problem, int lanes, std::int64_t rows, std::int64_t columns);

  KernelWriter& writer() { return writer_; }
  Builder& builder() { return writer_.builder(); }
  IndexEmitter& indices() { return writer_.indices(); }
  ir::Index lane() { return indices().lane(lanes_); }
  Value zeros();

  /// Runs `task` for each matrix of the batch and each position below `counts`. A task has about
  /// `terms` multiplications. It is the last call.
  void launch(const ir::Indices& counts, const ir::Index& terms, std::string schedule,
              const std::function<void(const ir::Indices& position)>& task);

  /// The position in the batch of the task that is being emitted.
  const ir::Indices& batch() const { return batch_; }

  /// How much of a run of `most` from `start` is below `end`.
  ir::Index length_within(const ir::Index& start, const ir::Index& most, const ir::Index& end);

  /// Goes over `length` elements of `axis`, and on to a multiple of `group` vectors. Only the last
  /// few vectors have a mask.
  void for_each_vector(const ir::Axis& axis, const ir::Index& length, int group,
                       const VectorBody& body);

  /// A vector of an operand, in the dtype of the sums. It is zero where `mask` is false. Either
  /// `line` or `depth` holds the lane.
  Value operand(int number, const ir::Index& line, const ir::Index& depth, Value mask);

  /// Asks for an element of an operand, if that is a plain load. It need not exist.
  void prefetch(int number, const ir::Index& line, const ir::Index& depth);

  /// Adds `left * right` to the variable `sum`.
  void multiply_add(Value sum, Value left, Value right);

  Value load(int buffer, const ir::Index& offset);
  void store(int buffer, const ir::Index& offset, Value value);

  int sums() const { return sums_; }
  ir::Index sum_offset(const ir::Index& row, int product, const ir::Index& column) const;

  /// Runs the epilogue on `width` sums of row `held` of the stack, which start at that place of the
  /// result.
  void finish_row(const ir::Index& held, const ir::Index& row, const ir::Index& column,
                  const ir::Index& width);

 private:
  Point point_of(int operand, const ir::Index& line, const ir::Index& depth, Value mask);

  const matmul::Problem& problem_;
  KernelWriter writer_;
  int lanes_;
  std::int64_t columns_;
  std::int64_t pitch_;
  int sums_;
  ir::Indices batch_;
};

}  // namespace kiln::codegen::cpu
