// Bundles: programs that were compiled ahead of time, and run with no source and no compiler.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/export.h"
#include "kiln/jit.hpp"
#include "kiln/kernel.hpp"
#include "kiln/precompile.hpp"

namespace kiln {

namespace detail {
class BundleState;
}  // namespace detail

/// The contents of a `.kpack`. A cheap handle that any thread may use. What it hands out stays
/// valid without it. A bundle holds machine code, so trust one as you would a shared library.
class KILN_API Bundle {
 public:
  /// Both refuse, by its name, a bundle that is damaged or that needs a newer Kiln.
  static Bundle load(const std::filesystem::path& file);
  static Bundle from_bytes(std::string bytes, std::string_view name = "<memory>");

  /// The names of the programs, of the custom kernels and of the targets, in order.
  std::vector<std::string> functions() const;
  std::vector<std::string> kernels() const;
  std::vector<std::string> targets() const;

  /// The program called `name`, which may be left out if there is only one. It never compiles: a
  /// call that the bundle was not made for throws, and says what differs. Of `options`, `device`
  /// and `in_place` apply.
  Function function(std::string_view name = {}, const JitOptions& options = {}) const;

  /// Likewise for a custom kernel. A template's name has its arguments: "scale<float, 4>".
  Kernel kernel(std::string_view name = {}) const;

  /// From now on, every function and kernel in the process that is one of this bundle's, whether
  /// it is text, a lambda or an `eval`, looks here before it compiles.
  void install() const;

 private:
  friend class detail::BundleState;
  explicit Bundle(std::shared_ptr<detail::BundleState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::BundleState> state_;
};

/// One thing to put in a bundle.
struct BundleInput {
  std::string text;
  /// What messages call the text; no such file is read. Its extension says what the text is: `.cu`
  /// or `.hip` kernels, a `.json` tuning result, a `.kuse` record of usage, or else a program.
  std::string file_name = "<text>";
  /// The one `def` or kernel to take. The default is each `def` whose parameters all have types,
  /// and each kernel that is not a template.
  std::string function;
  /// For `.cu` and `.hip` text. Includes are found from the folder of `file_name`.
  KernelOptions kernel;
  /// In place of `text`: a lambda's program, as it is for arguments like these, under the name
  /// `function`. It may hold custom kernels and scalar functions.
  std::optional<Function> traced;
  std::vector<Argument> arguments;
};

struct BundleOptions {
  /// Such as "sm_90a", "gfx942" or "cpu". The default is those that the records of usage name.
  std::vector<std::string> targets;
  /// A call outside these is refused. A program with a dimension that is not here gets only the
  /// slower variants that serve any size.
  SizeRanges dimensions;
  /// Variants are also made in which these results overwrite their arguments.
  std::vector<JitOptions::InPlace> in_place;
  bool fast_math = false;
  /// Called after each step, from any thread, one at a time. It may throw to stop.
  std::function<void(const CompileProgress&)> progress;
};

/// The bytes of a `.kpack`. It needs the targets' compilers, but no device. The same inputs and
/// compilers give the same bytes.
KILN_API std::string compile_bundle(ListView<BundleInput> inputs, const BundleOptions& options);

}  // namespace kiln
