// What is to go in a bundle, sorted by kind.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "codegen/lower.hpp"
#include "jit/bundle/contents.hpp"
#include "jit/custom/source.hpp"
#include "jit/tuning/record.hpp"
#include "kiln/bundle.hpp"

namespace kiln::bundle {

struct ProgramInput {
  StoredFunction function;  ///< All but its targets.
  ir::Graph graph;
  bool is_stated = false;  ///< It was given as a program, and not only in a record of usage.
  bool is_traced = false;  ///< It is for calls like the one in `recorded`, and for no others.
  std::vector<codegen::Call> recorded;
};

struct KernelInput {
  std::string name;
  custom::Source source;
  std::optional<custom::Source> for_amd;  ///< Where a `.cu` and a `.hip` file both define it.

  const custom::Source& source_for(const Target& target) const {
    return for_amd && target.backend == Backend::hip ? *for_amd : source;
  }
};

struct Inputs {
  std::vector<ProgramInput> programs;  ///< By name.
  std::vector<KernelInput> kernels;    ///< Likewise.
  std::vector<Target> targets;         ///< Likewise.
  /// By the hash of what is generated without them.
  std::map<std::string, detail::TuningRecord> tunings;
};

/// Throws for anything that is wrong with them, before any compiler has run.
Inputs read_inputs(std::span<const BundleInput> inputs, const BundleOptions& options);

}  // namespace kiln::bundle
