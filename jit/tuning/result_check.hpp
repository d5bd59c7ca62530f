// Holds a candidate's results against those of an independent schedule, on the device.
#pragma once

#include <string>

#include "jit/tuning/scratch_call.hpp"

namespace kiln::detail {

/// Counts, on the device, the elements in which two dense tensors of one type differ.
class DifferenceCounter {
 public:
  DifferenceCounter();

  /// "3 of the 8 elements", or nothing. Floats may differ by `tolerance` times the sum of their own
  /// size and the typical size.
  std::string describe(const Stream& stream, const Tensor& got, const Tensor& expected,
                       double tolerance) const;

 private:
  Function count_;
};

class ResultCheck {
 public:
  /// Runs `reference`, which is a schedule of `graph`, on a clone of `original`.
  ResultCheck(const ir::Graph& graph, ScratchCall original, const Executable& reference);

  /// What is wrong with the results of `candidate`, or nothing.
  std::string find_fault(const Executable& candidate) const;

 private:
  ScratchCall original_;
  ScratchCall expected_;
  ScratchCall got_;
  double tolerance_;
  DifferenceCounter counter_;
};

}  // namespace kiln::detail
