// One function of an open bundle: finds and loads the variant for a call.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "codegen/lower.hpp"
#include "jit/bundle/contents_reader.hpp"
#include "jit/executable.hpp"
#include "jit/program.hpp"
#include "kiln/precompile.hpp"

namespace kiln::detail {

class BundledProgram {
 public:
  BundledProgram(std::shared_ptr<const bundle::ContentsReader> contents,
                 const bundle::StoredFunction& function)
      : contents_(std::move(contents)), function_(function) {}

  const bundle::StoredFunction& stored() const { return function_; }

  /// A graph that has only the types of the inputs and outputs, by which calls are checked.
  ir::Graph signature() const;

  /// Throws unless the sizes are in the bundle's ranges, and make sense of the program.
  void check(const Dimensions& dimensions) const;

  /// The plan serves calls of just this one's class, so that it never hides a faster variant.
  std::optional<LoadedPlan> find(const codegen::Call& call, runtime::Device& device) const;

  /// The same, but throws, saying what differs, if there is none.
  LoadedPlan require(const codegen::Call& call, runtime::Device& device) const;

  /// Whether it serves calls like `call` at all sizes in `ranges`. Other sizes are the call's.
  bool covers(const ir::Graph& graph, const codegen::Call& call, const SizeRanges& ranges,
              const runtime::Device& device) const;

  /// Loads every kernel that `device` may need, and returns how many variants and kernels that is.
  CompileProgress load_all(runtime::Device& device) const;

 private:
  struct Search {
    std::optional<LoadedPlan> found;
    bool lacked_shared_memory = false;  ///< For a variant that would have served.
  };

  Search search(const codegen::Call& call, runtime::Device& device) const;
  std::vector<const bundle::TargetPart*> require_targets(const runtime::Device& device) const;
  std::string difference(const codegen::Call& call, const bundle::Family& family) const;

  std::shared_ptr<const bundle::ContentsReader> contents_;
  const bundle::StoredFunction& function_;
};

/// What a plan launches, for people, when there is no graph to explain.
std::string explain_plan(const plan::Plan& plan);

/// The same for every graph that computes the same under the same names.
std::string graph_digest(const ir::Graph& graph);

/// Makes `find_installed` look there.
void install(std::shared_ptr<const BundledProgram> program);

/// The variant for a call of `graph` from a bundle that was installed, if there is one.
std::optional<LoadedPlan> find_installed(const ir::Graph& graph, const codegen::Call& call,
                                         const codegen::LowerOptions& options,
                                         runtime::Device& device);

/// The installed program that serves calls of `graph` like `call` all over `ranges`, or null.
std::shared_ptr<const BundledProgram> installed_program(const ir::Graph& graph,
                                                        const codegen::Call& call,
                                                        const SizeRanges& ranges,
                                                        const codegen::LowerOptions& options,
                                                        const runtime::Device& device);

}  // namespace kiln::detail
