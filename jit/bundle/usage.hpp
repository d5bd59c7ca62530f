// The record that a running application keeps of the calls that it met: a line of JSON for each.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/lower.hpp"
#include "jit/bundle/contents.hpp"
#include "jit/custom/source.hpp"

namespace kiln::bundle {

struct Usage {
  struct Argument {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    bool aligned = true;
    bool by_value = false;
  };

  int version = 1;
  std::string target;
  std::string program;  ///< Its graph, as text.
  bool fast_math = false;
  bool fuse = true;
  std::vector<Argument> arguments;
  std::vector<Family::Result> results;

  std::optional<custom::Source> kernel;  ///< In place of a program and its call.
};

/// Adds a line to the file that the option `record` names, if any. A failure costs one warning.
void record_call(const ir::Graph& graph, const codegen::Call& call, const Target& target,
                 const codegen::LowerOptions& options);

void record_kernel(const custom::Source& source, const Target& target);

/// A line that was cut short, as by a kill or a full disk, costs a warning.
std::vector<Usage> parse_usage(std::string_view text, const std::string& file);

/// Throws, naming `file`, unless it is a call of `graph`.
codegen::Call call_of(const Usage& usage, const ir::Graph& graph, const std::string& file);

}  // namespace kiln::bundle
