// Choosing among a program's schedules by timing them. Nothing else in Kiln does that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kiln/export.h"
#include "kiln/jit.hpp"
#include "kiln/kernel.hpp"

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

/// A value for each of a custom kernel's own parameters.
using KernelSettings = std::map<std::string, std::int64_t>;

/// The ways in which a custom kernel can be compiled and launched.
struct KernelSearch {
  /// Macros that the source uses, each with the values to try. The first of each is its default.
  std::map<std::string, std::vector<std::int64_t>> parameters;
  /// The shape of the launch.
  std::function<Grid(const KernelSettings&)> grid;
  /// If set, only the combinations that it allows are tried. It must allow the defaults.
  std::function<bool(const KernelSettings&)> allows;
  /// How far a float may be from what the defaults give, relative to its size plus the typical
  /// size. Unless set, it is 2^-5 for small floats, 2^-12 for f32 and 2^-36 for f64.
  std::optional<double> tolerance;
  /// As in TuneOptions.
  std::function<void(const std::string& line)> progress;
};

/// A kernel with the values that were chosen for it.
struct TunedKernel {
  KernelSettings settings;
  Kernel kernel;  ///< With those as its macros.
  Grid grid;
  bool is_stored = false;  ///< Otherwise these are the defaults.
};

/// Runs `kernel` with each combination of values, on copies of the arguments, which must be fit for
/// a real launch. It rejects those that fail or whose results are not the defaults', times the
/// rest, and stores the winner. It waits for the device's work, and writes to no argument.
KILN_API Tuning tune(const Kernel& kernel, const KernelSearch& search,
                     ListView<KernelArgument> arguments);

/// The winner that any process has stored for this source, search and kind of card, and arguments
/// of these types, shapes and integer values; or else the defaults. It reads a file, so keep it.
KILN_API TunedKernel tuned(const Kernel& kernel, const KernelSearch& search,
                           ListView<KernelArgument> arguments);

}  // namespace kiln
