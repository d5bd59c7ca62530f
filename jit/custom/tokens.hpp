// Splits C++ source into tokens, as far as is needed to find includes and kernels in it. Nothing is
// expanded, and text under a false condition counts like any other.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::custom {

struct Token {
  /// A name, a number, a literal, a header's name with its brackets, or one other character.
  std::string_view text;
  bool in_directive = false;

  bool is_name() const;
  bool operator==(std::string_view other) const { return text == other; }
};

/// The tokens point into `source`.
std::vector<Token> tokenize(std::string_view source);

/// The place of the bracket that closes the one at `open`, or the number of tokens.
std::size_t closing_bracket(const std::vector<Token>& tokens, std::size_t open);

struct Replacement {
  std::string_view part;  ///< Of the source.
  std::string text;
};

/// The parts do not overlap.
std::string replace_parts(std::string_view source, std::vector<Replacement> replacements);

}  // namespace kiln::custom
