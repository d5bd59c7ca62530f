// What the text of a source says about its kernels. Types come from the compiler instead.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln::custom {

struct Definition {
  std::string name;  ///< With its namespaces.
  bool is_template = false;
  std::vector<std::string> parameter_names;  ///< Empty where one has none.

  // Parts of the source.
  std::string_view launch_bounds;  ///< With their brackets; empty if there are none.
  std::string_view opening_brace;
};

/// The `__global__` functions that `source` defines, but for those that a macro writes.
std::vector<Definition> find_kernels(std::string_view source);

/// Rewrites what no macro can make a host compiler understand: `extern __shared__` arrays and
/// launch bounds. Lines keep their numbers.
std::string adapt_for_emulator(std::string_view source);

}  // namespace kiln::custom
