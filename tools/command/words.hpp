// The part of reading a command line that CLI11 does not do.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/command/command_line.hpp"

namespace kiln::command {

/// The words that are checked after CLI11 has sorted them.
struct Words {
  std::vector<std::string> values;
  std::vector<std::string> dimensions;
  std::string seed = "0";
  std::optional<std::string> candidates;
  std::vector<std::string> ranges;
  std::vector<std::string> in_place;
};

/// Completes `request.options`. Throws UsageError for a word that is malformed.
void read_words(const Words& words, Request& request);

}  // namespace kiln::command
