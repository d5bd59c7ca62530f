// The code generator's front door: graph in, plan and source out. Pure: no driver, no disk.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/layout.hpp"
#include "base/plan.hpp"
#include "base/target.hpp"
#include "ir/graph.hpp"
#include "kiln/checks.hpp"

namespace kiln::detail {
struct UserSource;
}

namespace kiln::codegen {

/// The call that a variant is made for. Named dimensions and free strides stay arguments: their
/// values here only choose among schedules, and each such choice becomes a guard of the plan.
struct Call {
  struct Argument {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;  ///< May be empty if the layout is dense.
    Layout layout;
    bool by_value = false;
  };

  struct Result {
    bool aligned = true;
    /// The argument whose buffer it takes, which is dense and has the result's dtype and shape.
    std::optional<int> in_place;
  };

  std::vector<Argument> arguments;
  std::vector<Result> results;

  /// Ignores the shapes and strides, and makes the variant that serves all of them.
  bool any_size = false;
};

/// A decision between schedules that only timing can be sure of.
struct Choice {
  std::string problem;                  ///< For people.
  std::vector<std::string> candidates;  ///< Their names, from the likeliest, which is the default.
};

struct LowerOptions {
  bool fast_math = false;
  bool fuse = true;      ///< Off, each operation but a view is a kernel of its own.
  bool explain = false;  ///< Fills in Program::explanation.
  /// The candidate to take for each of Program::choices. A name that is missing, empty or not a
  /// candidate's means the default.
  std::vector<std::string> chosen;
  Checks checks;
};

/// What `lower` was given. A server is sent this in place of source, which it need not accept.
struct Origin {
  ir::Graph graph;
  Call call;
  LowerOptions options;
};

struct KernelSource {
  std::string entry;
  std::string text;
  /// Set for a user's kernel alone. `text` then starts with a hash of it.
  std::shared_ptr<const detail::UserSource> user;
  std::shared_ptr<const Origin> origin;
  /// It is GPU source in a CPU's program, since it calls a user's C++, and runs on the emulator.
  bool emulated = false;
  /// The runtime::Binary of a program's custom kernel, which comes compiled. `text` stands for it.
  std::shared_ptr<const void> binary;
};

struct Program {
  plan::Plan plan;
  std::vector<KernelSource> kernels;  ///< By plan::Launch::kernel, without repeats.
  std::vector<Choice> choices;
  /// For people: each launch with its operations and schedule, each refused fusion with its
  /// reason, the temporaries and the guards.
  std::string explanation;
};

/// Verifies, simplifies, fuses, schedules and prints. Throws a shape error if the call's sizes
/// break one of the graph's requirements.
Program lower(const ir::Graph& graph, const Call& call, const Target& target,
              const LowerOptions& options = {});

}  // namespace kiln::codegen
