#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/text/source.hpp"

namespace kiln::ir::text {

struct Token {
  enum class Kind : std::uint8_t { name, number, string, symbol, end };

  Kind kind;
  Position position;
  std::string_view text;  ///< Of a string, what lies between the quotes.

  /// Whether it is this name or symbol.
  bool is(std::string_view spelling) const { return kind != Kind::string && text == spelling; }
};

/// One line as Python counts them: brackets and backslashes join the lines of the file.
struct Line {
  int indent = 0;
  std::vector<Token> tokens;  ///< The last is of the kind `end`.
};

/// Whether `text` would be read as one name.
bool is_name(std::string_view text);

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source), text_(source.text()) {}

  /// Reads the next line that is not blank. Its brackets are balanced. False at the end of the
  /// text.
  bool read(Line& line);

 private:
  char peek(Position ahead = 0) const;
  bool at_end() const { return at_ >= text_.size(); }
  bool skip_line_break();
  int skip_blanks();
  Token read_token();
  Token read_number();
  Token read_string();
  Token take(Token::Kind kind, std::size_t length);
  void track_bracket(const Token& token);

  const Source& source_;
  std::string_view text_;
  Position at_ = 0;
  std::vector<Position> open_brackets_;
};

}  // namespace kiln::ir::text
