// Holds a candidate's results against those of an independent schedule, on the device.
#pragma once

#include <string>

#include "jit/tuning/scratch_call.hpp"

namespace kiln::detail {

class ResultCheck {
 public:
  /// Runs `reference`, which is a schedule of `graph`, on a clone of `original`.
  ResultCheck(const ir::Graph& graph, ScratchCall original, const Executable& reference);

  /// What is wrong with the results of `candidate`, or nothing.
  std::string find_fault(const Executable& candidate) const;

 private:
  std::int64_t count_differences(const Tensor& got, const Tensor& expected) const;

  ScratchCall original_;
  ScratchCall expected_;
  ScratchCall got_;
  double tolerance_;
  Function count_;
};

}  // namespace kiln::detail
