// An attention's body as its schedules see it, and the ways in which they rewrite it.
//
// The body's rows are the batch, the queries and the channels of the values. Its columns are the
// keys and the depth of the product. It has two reduce steps, the product and then the result,
// whose operands are those of the graph's MatMul and Attention.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen::attention {

enum class Operand : std::uint8_t { queries, keys, values };

/// An operand that is plainly in memory: a line for each query or key, which is contiguous, starts
/// at a multiple of 16 bytes and is a whole number of them long. Every stride is positive or 0.
struct Matrix {
  int tensor = 0;
  ir::Index start;
  /// One for each of `Problem::batch`; empty if the heads are not evenly spaced.
  std::optional<ir::Indices> batch_strides;
  ir::Index line_stride;
  ir::Index width;  ///< The depth or the channels, with the zeros that staging has added.
};

/// A place in the iteration space. Any of it may hold a lane.
struct Place {
  ir::Indices batch;
  ir::Index row;
  ir::Index key;
  ir::Index channel;
  ir::Index depth;
};

class Problem {
 public:
  /// The templates take heads up to this size.
  static constexpr int kLargestHead = 256;

  Problem(ProgramBuilder& program, Body body);

  ProgramBuilder& program() const { return *program_; }
  const Body& body() const { return body_; }

  /// Without the group, once that is packed. Once the keys are split, the first counts the parts.
  ir::Axes batch() const;
  /// The heads that are packed into the rows. Its extent is 1 until `pack_group`.
  const ir::Axis& group() const { return group_; }
  const ir::Axis& queries() const { return *(body_.rows.end() - 2); }
  const ir::Axis& channels() const { return body_.rows.back(); }
  const ir::Axis& keys() const { return body_.columns[0]; }
  const ir::Axis& depth() const { return body_.columns[1]; }
  /// Row `r` is query `r // group` of head `r % group`.
  ir::Index rows() const { return queries().extent * group_.extent; }
  /// 1 until `split_keys`.
  const ir::Index& splits() const { return splits_; }

  /// For a Point.
  ir::Indices position(const Place& place) const;

  int result_step() const { return result_; }
  int step_of(ir::Attention::Operand operand) const {
    return body_.steps[result_].operands[operand];
  }
  int step_of(Operand operand) const;
  DType input_dtype() const { return body_.steps[step_of(Operand::values)].dtype; }
  DType sum_dtype() const { return body_.steps[result_].dtype; }

  /// Whether `step`, or any that it needs, has an index that moves with `axis`.
  bool moves_with(int step, const ir::Axis& axis) const;

  /// Whether no size is 0, no head is over kLargestHead, and 32 bits can count the rest.
  bool has_ordinary_sizes() const { return has_ordinary_sizes_; }

  /// The sizes to choose a schedule for. A named one is rounded up to one of a few, under a guard.
  std::int64_t estimated_batches() const;
  std::int64_t estimated_rows() const;
  std::int64_t estimated_keys() const;
  /// These two are never below the true size, if it is ordinary.
  int depth_bound() const;
  int channel_bound() const;

  std::string describe() const;

  std::optional<Matrix> matrix(Operand operand) const;

  /// Has the operand read from a new temporary, which is a Matrix. Returns the elementwise body
  /// that must fill it first.
  Body stage(Operand operand);

  /// Makes rows of the heads that share their keys and values, so that those are read once for all.
  void pack_group();

  /// Adds a first batch axis of `splits`, and has each store its result, its highest score and its
  /// total weight. The schedule is to give each a part of the keys. Returns the reduction that must
  /// follow.
  Body split_keys(const ir::Index& splits);

 private:
  const ir::Axis& lines_of(Operand operand) const;
  const ir::Axis& across(Operand operand) const;
  int run() const;
  void drop_unused_steps();

  ProgramBuilder* program_;
  Body body_;
  int result_ = kNoStep;
  ir::Axis group_ = {0, 1};
  ir::Index splits_ = 1;
  bool has_ordinary_sizes_ = false;
  std::vector<int> padded_tensors_;
};

/// For each step of `body`, whether it, or any that it needs, has an index that moves with `axes`.
std::vector<bool> steps_moving_with(const Body& body, const ir::Axes& axes);

}  // namespace kiln::codegen::attention
