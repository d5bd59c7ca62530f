// Every variant that a bundle is to have of one program for one target, before anything is
// compiled.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "jit/bundle/inputs.hpp"

namespace kiln::bundle {

struct VariantList {
  /// A plan whose kernels are numbers in `sources`.
  struct Draft {
    plan::Plan plan;
    std::vector<int> kernels;
  };

  std::vector<Family> families;  ///< Here a variant's `plan_part` is a number in `drafts`.
  std::vector<Draft> drafts;
  std::vector<codegen::KernelSource> sources;
  std::set<std::string> tunings_used;
};

/// `found` is called for each variant.
VariantList list_variants(const ProgramInput& program, const Target& target, const Inputs& inputs,
                          const BundleOptions& options, const std::function<void()>& found);

}  // namespace kiln::bundle
