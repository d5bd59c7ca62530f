// Choosing among a program's schedules by timing them. Nothing else in Kiln does that.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "kiln/export.h"
#include "kiln/jit.hpp"

namespace kiln {

struct TuneOptions {
  /// How many schedules to try for each problem, from the likeliest, which is the default.
  int candidates = 16;
  /// Is given a line for people at each step, in the caller's thread. It may throw to stop.
  std::function<void(const std::string& line)> progress;
};

/// What the tuner found.
struct Tuning {
  struct Candidate {
    std::string name;
    double seconds = 0;     ///< Of a whole call that uses it, unless it was rejected.
    std::string rejection;  ///< Why it can't be used, if so.
  };

  /// Stands for all the matmuls of the program that are alike.
  struct Problem {
    std::string description;
    std::vector<Candidate> candidates;  ///< The default is the first.
    std::size_t winner = 0;
  };

  std::vector<Problem> problems;  ///< Empty if the program has only one schedule.
  std::filesystem::path file;     ///< Where the winners are stored, if there are any.
};

/// Checks and times the schedules for calls like this one, on scratch memory, and stores the
/// winners. From then on `function` uses them, as does any function of the same program, in any
/// process, when it first meets such a call. A Plan that was prepared earlier does not change.
/// It waits for the device's work, and writes to no argument.
KILN_API Tuning tune(const Function& function, ListView<Argument> arguments,
                     const TuneOptions& options = {});

}  // namespace kiln
