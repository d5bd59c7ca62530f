// A user's kernel with all that it includes, read once and free of any target.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cache/key.hpp"
#include "jit/compilers/compiler.hpp"
#include "kiln/kernel.hpp"

namespace kiln::custom {

struct Source {
  /// Such as "scale<float, 4>". Empty for a whole file, which can be shown but not launched.
  std::string name;
  /// Each include that was found now names one of `headers`, so no compiler looks for the file.
  std::string text;
  std::vector<detail::SourceFile> headers;
  /// The includes that were not found, which are left to the toolkit.
  std::vector<std::string> outside;
  std::string defines;  ///< As lines of source.
  std::vector<std::string> variables;
  bool fast_math = false;
  Checks checks;

  std::vector<std::string> parameter_names;
  bool has_launch_bounds = false;
  /// For messages alone: the main file's path, and each file's by the name that compilers know.
  std::string path;
  std::map<std::string, std::string> paths;

  /// A hash of all but the paths. It does not depend on a compiler.
  cache::Key fingerprint() const;
};

/// Reads the headers that `text` includes. `file` is empty for text that is not a file's. No kernel
/// is chosen yet.
Source gather_source(std::string_view text, const std::filesystem::path& file,
                     const KernelOptions& options);
Source read_source(const std::filesystem::path& file, const KernelOptions& options);

/// `source` with `checks` as well as its own.
Source with_checks(Source source, const Checks& checks);

/// The kernels that are defined in the file itself, and that are not templates.
std::vector<std::string> plain_kernels(const Source& source);

/// `source`, for the kernel called `name`, or for its only one.
Source choose_kernel(Source source, std::string_view name,
                     const std::vector<std::string>& template_arguments);

}  // namespace kiln::custom
