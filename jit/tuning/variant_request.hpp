// Lowering with, and without, what the tuner has stored.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/lower.hpp"
#include "jit/tuning/record.hpp"
#include "runtime/device.hpp"

namespace kiln::detail {

/// A candidate's name for each of a program's choices.
using Chosen = std::vector<std::string>;

/// A hash of the kernels, and of the sizes that they serve.
std::string fingerprint_of(const codegen::Program& program, const Target& target, bool fast_math);

/// Replaces the untuned `program` with the winners', and returns true, if they still generate what
/// was checked.
bool take_winners(codegen::Program& program, const TuningRecord& record, const Target& target,
                  bool fast_math, const std::function<codegen::Program(Chosen)>& lower);

/// All that a variant is made from, but for the choices among its schedules.
struct VariantRequest {
  const ir::Graph& graph;
  codegen::Call call;
  runtime::Device& device;
  codegen::LowerOptions options;

  codegen::Program lower(Chosen chosen = {}) const;

  /// With the stored winners, if they still generate what was checked, and else with the defaults.
  codegen::Program lower_tuned() const;

  TuningSubject subject(const codegen::Program& untuned) const;

  std::string fingerprint(const codegen::Program& program) const {
    return fingerprint_of(program, device.target(), options.fast_math);
  }
};

}  // namespace kiln::detail
