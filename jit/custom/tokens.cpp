#include "jit/custom/tokens.hpp"

#include <algorithm>

namespace kiln::custom {
namespace {

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_name_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' ||
         is_digit(letter);
}

std::size_t length_through(std::string_view rest, std::string_view ending, std::size_t from) {
  const std::size_t found = rest.find(ending, from);
  return found == std::string_view::npos ? rest.size() : found + ending.size();
}

std::size_t splice_length(std::string_view rest) {
  if (rest.starts_with("\\\n")) {
    return 2;
  }
  return rest.starts_with("\\\r\n") ? 3 : 0;
}

/// Of the space or comment at the start of `rest`, which is not a line's end.
std::size_t blank_length(std::string_view rest) {
  if (rest.starts_with("/*")) {
    return length_through(rest, "*/", 2);
  }
  if (rest.starts_with("//")) {
    std::size_t length = 2;
    while (length < rest.size() && rest[length] != '\n') {
      length += std::max<std::size_t>(splice_length(rest.substr(length)), 1);
    }
    return length;
  }
  return std::string_view(" \t\r\f\v").find(rest[0]) != std::string_view::npos
             ? 1
             : splice_length(rest);
}

/// One that is not closed ends with its line, as an apostrophe in an #error does.
std::size_t quoted_length(std::string_view rest, char closing) {
  std::size_t length = 1;
  while (length < rest.size() && rest[length] != closing && rest[length] != '\n') {
    length += rest[length] == '\\' ? 2 : 1;
  }
  return length < rest.size() && rest[length] == closing ? length + 1
                                                         : std::min(length, rest.size());
}

std::size_t word_length(std::string_view rest) {
  const bool number = is_digit(rest[0]);
  std::size_t length = 1;
  while (length < rest.size() &&
         (is_name_letter(rest[length]) || (number && rest[length] == '\''))) {
    ++length;
  }
  const std::string_view word = rest.substr(0, length);
  const bool raw = word == "R" || word == "LR" || word == "uR" || word == "UR" || word == "u8R";
  if (raw && rest.substr(length).starts_with('"')) {
    const std::size_t open = std::min(rest.find('(', length), rest.size());
    const std::string_view delimiter = rest.substr(length + 1, open - length - 1);
    return length_through(rest, ")" + std::string(delimiter) + "\"", open);
  }
  return length;
}

bool expects_header_name(const std::vector<Token>& tokens) {
  if (tokens.size() < 2 || !tokens.back().in_directive) {
    return false;
  }
  const Token& before = tokens[tokens.size() - 2];
  return (before == "#" && tokens.back() == "include") ||
         (before == "__has_include" && tokens.back() == "(");
}

}  // namespace

bool Token::is_name() const {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_name_letter);
}

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  bool starts_line = true;
  bool in_directive = false;
  while (!source.empty()) {
    const char first = source[0];
    std::size_t length = blank_length(source);
    if (first == '\n') {
      starts_line = true;
      in_directive = false;
      length = 1;
    } else if (length == 0) {
      in_directive = in_directive || (starts_line && first == '#');
      starts_line = false;
      if (is_name_letter(first)) {
        length = word_length(source);
      } else if (first == '"' || first == '\'') {
        length = quoted_length(source, first);
      } else {
        length = first == '<' && expects_header_name(tokens) ? quoted_length(source, '>') : 1;
      }
      tokens.push_back({source.substr(0, length), in_directive});
    }
    source.remove_prefix(length);
  }
  return tokens;
}

std::size_t closing_bracket(const std::vector<Token>& tokens, std::size_t open) {
  int depth = 0;
  for (std::size_t place = open; place < tokens.size(); ++place) {
    const Token& token = tokens[place];
    depth += token == "(" || token == "[" || token == "{" ? 1 : 0;
    depth -= token == ")" || token == "]" || token == "}" ? 1 : 0;
    if (depth == 0) {
      return place;
    }
  }
  return tokens.size();
}

std::string replace_parts(std::string_view source, std::vector<Replacement> replacements) {
  std::ranges::stable_sort(replacements, {},
                           [](const Replacement& each) { return each.part.data(); });
  std::string result;
  const char* copied = source.data();
  for (const auto& [part, text] : replacements) {
    result.append(copied, std::max(copied, part.data())).append(text);
    copied = std::max(copied, part.data() + part.size());
  }
  return result.append(copied, source.data() + source.size());
}

}  // namespace kiln::custom
