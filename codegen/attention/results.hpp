// What every attention kernel does with a row once it has seen all its keys.
#pragma once

#include "codegen/attention/problem.hpp"
#include "codegen/schedule/kernel_writer.hpp"

namespace kiln::codegen::attention {

/// The state of a row's softmax. With no key, `highest` is the lowest finite number and `total` 0.
struct RowTotals {
  Value highest;  ///< The highest score.
  Value total;    ///< The sum of `exp(score - highest)`.
};

/// Runs the epilogue on `result`, the vector of channels from `place.channel` on, which has been
/// divided by the total. `totals` are needed only if the keys are split. The row must exist, and
/// `mask` turns off the channels that don't.
void emit_result(KernelWriter& writer, const Problem& problem, Place place, Value result,
                 Value mask, const RowTotals& totals);

}  // namespace kiln::codegen::attention
