// Times a plan as a real program meets it: data in memory, and the host ahead of the device.
#pragma once

#include <vector>

#include "jit/tuning/batch_timer.hpp"
#include "jit/tuning/scratch_call.hpp"

namespace kiln::detail {

class Stopwatch {
 public:
  /// Works on clones of `original`. The time of `typical` sets the length of every batch.
  Stopwatch(const ScratchCall& original, const Executable& typical);

  /// The device's time for a call, from one batch of them.
  double seconds_per_call(const Executable& executable);

 private:
  BatchTimer timer_;
  std::vector<ScratchCall> copies_;
  std::size_t next_ = 0;
  std::int64_t calls_ = 1;
};

}  // namespace kiln::detail
