// The running softmax and the walk over the keys, for the kernels that are written in kernel IR.
#pragma once

#include <functional>

#include "codegen/attention/mask.hpp"
#include "codegen/attention/results.hpp"

namespace kiln::codegen::attention {

class SoftmaxWriter {
 public:
  SoftmaxWriter(KernelWriter& writer, const Problem& problem)
      : writer_(writer), builder_(writer.builder()), problem_(problem), mask_(problem) {}

  const Mask& mask() const { return mask_; }

  Value real(double value, int lanes = 1) const;
  /// What a row's highest score starts as, so that a masked one is never taken from itself.
  Value lowest(int lanes = 1) const;

  /// An operand at `place`, in the dtype of the sums. It is zero where `mask` is false.
  Value operand(Operand which, const Place& place, int lanes, Value mask = {}) const;
  /// Adds `a * b` to the variable `sum`.
  void multiply_add(Value sum, Value a, Value b) const;

  /// Runs `body` for each block of `size` keys that `rows` may need, in their part of the keys.
  /// A block has `count` keys that may be read. It is clear if none of `size` is masked for any
  /// row.
  struct Block {
    ir::Index first;
    ir::Index count;
    Value is_clear;
  };
  void for_each_block(const RowSpan& rows, int size,
                      const std::function<void(const Block&)>& body) const;

  /// Whether the score at `place` exists, is within `bounds`, and is kept by the residue.
  Value counts(const Place& place, int lanes, Value exists, const KeyRange& bounds) const;
  /// The score of `product`. No memory is read where `exists` is false.
  Value score(const Place& place, Value product, Value exists) const;
  /// The same, or -inf unless it counts.
  Value masked_score(const Place& place, Value product, Value exists, const KeyRange& bounds) const;

  /// The larger, or `highest` if `score` is NaN: its weight is NaN all the same.
  Value higher(Value highest, Value score) const;
  Value weight(Value score, Value highest) const;
  /// A row with no key gives zeros.
  Value inverse(Value total) const;

 private:
  KernelWriter& writer_;
  Builder& builder_;
  const Problem& problem_;
  Mask mask_;
};

}  // namespace kiln::codegen::attention
