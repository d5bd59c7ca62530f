// Finds, or makes, the variant of a function that serves a call.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/lower.hpp"
#include "jit/executable.hpp"
#include "jit/program_source.hpp"
#include "jit/recent.hpp"
#include "jit/tuning/variant_request.hpp"
#include "kiln/tune.hpp"

namespace kiln::detail {

/// One program, compiled for one device and one kind of call.
struct Variant {
  Variant(std::shared_ptr<const Program> program, plan::Plan plan, Kernels kernels,
          runtime::Device& device, bool exact_numbers);

  bool bind(std::span<const Argument> arguments, Binding& binding) const;

  /// Whether it serves the whole call, for which `binding` is then ready.
  bool serves(const runtime::Device& device, std::span<const Argument> arguments,
              std::span<const Tensor> results, Binding& binding) const;

  std::shared_ptr<const Program> program;
  Executable executable;
  bool exact_numbers;  ///< A number of another dtype needs another program.
};

class FunctionState {
 public:
  FunctionState(std::unique_ptr<ProgramSource> source, const JitOptions& options);

  /// With no `stream`, it runs on the default stream of the arguments' device.
  std::vector<Tensor> call(const Stream* stream, std::span<const Argument> arguments);

  /// Tries `likely` first, which takes no lock.
  void run(const Stream& stream, std::span<const Argument> arguments,
           std::span<const Tensor> results, const Variant* likely);

  std::shared_ptr<const Variant> prepare(std::span<const Argument> arguments);
  std::vector<TensorType> result_types(std::span<const Argument> arguments);
  std::string explain(std::span<const Argument> arguments);

  /// Then forgets its variants, so that they are made again with the winners.
  Tuning tune(std::span<const Argument> arguments, const TuneOptions& options);

  /// What `precompile` makes variants of. The request refers to the program's graph.
  struct Blueprint {
    std::shared_ptr<const Program> program;
    VariantRequest request;
  };

  Blueprint blueprint(std::span<const Argument> example, const std::optional<Device>& device);
  Blueprint dense_blueprint(const std::optional<Device>& device) const;

  /// Adds a variant that was made from one of this function's blueprints.
  std::shared_ptr<const Variant> keep(std::shared_ptr<const Program> program, LoadedPlan loaded,
                                      runtime::Device& device);

 private:
  /// All that is known of a call before its results exist.
  struct Outlook {
    std::shared_ptr<const Program> program;
    Device device;
    std::vector<TensorType> types;
    std::shared_ptr<const Variant> variant;  ///< One that takes the arguments, if there is one.
  };

  using Placements = std::vector<codegen::Call::Result>;

  Outlook look_ahead(const Stream* stream, std::span<const Argument> arguments);
  Device choose_device(const Stream* stream, const Program& program,
                       std::span<const Argument> arguments) const;
  Placements declared_placements(const Outlook& outlook, std::span<const Argument> arguments) const;
  VariantRequest request_for(const Outlook& outlook, std::span<const Argument> arguments,
                             const Placements& placements) const;
  codegen::LowerOptions lower_options() const;
  std::shared_ptr<const Variant> variant_for(const Outlook& outlook,
                                             std::span<const Argument> arguments,
                                             const Placements& placements);

  std::unique_ptr<ProgramSource> source_;
  JitOptions options_;
  Recent<Variant> variants_;
  std::mutex making_;  ///< Threads that need the same new variant wait for the first to make it.
};

}  // namespace kiln::detail
