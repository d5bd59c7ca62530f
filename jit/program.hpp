// A graph as something to call: what its arguments must be, and what it then returns.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.hpp"
#include "jit/arguments.hpp"

namespace kiln::detail {

class BundledProgram;

/// The sizes of named dimensions.
using Dimensions = std::map<std::string, std::int64_t>;

struct ProgramText {
  std::string text;
  std::string file;
  std::string function;  ///< The last one, if this is empty.
};

struct Program {
  static Program parse(ProgramText text);

  /// Its inputs are the caller's arguments, and then `captured`.
  ir::Graph graph;
  std::vector<Argument> captured;
  std::optional<ProgramText> origin;
  /// If set, its variants come from there, and `graph` has only its inputs' and outputs' types.
  std::shared_ptr<const BundledProgram> bundled;

  Arguments complete(std::span<const Argument> given) const { return {given, captured}; }

  std::span<const ir::NodePtr> parameters() const {
    return std::span(graph.inputs).first(graph.inputs.size() - captured.size());
  }
};

}  // namespace kiln::detail
