#include "ir/text/lexer.hpp"

#include <algorithm>
#include <array>

#include "ir/text/limits.hpp"

namespace kiln::ir::text {
namespace {

constexpr int kTabWidth = 8;
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";

// Longest first.
constexpr std::array<std::string_view, 23> kLongSymbols = {
    "**=", "//=", "<<=", ">>=", "...", "**", "//", "<<", ">>", "<=", ">=", "==",
    "!=",  "->",  "+=",  "-=",  "*=",  "/=", "%=", "@=", "&=", "|=", "^="};
constexpr std::string_view kShortSymbols = "+-*/%@&|^~<>=()[],:;.";

bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

bool is_word_byte(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Anything outside the blocks of punctuation and symbols, which hold the look-alike quotes, minus
// signs and spaces that come with pasted text.
bool is_letter(char32_t code) {
  return (code >= 0xC0 && code < 0x2000 && code != 0xD7 && code != 0xF7) || code == 0xB5 ||
         (code >= 0x3040 && code < 0xD800);
}

std::size_t length_of_name(std::string_view text) {
  std::size_t length = 0;
  while (length < text.size() && !is_digit(text.front())) {
    if (is_word_byte(text[length])) {
      ++length;
    } else if (const Character next = decode(text.substr(length)); is_letter(next.code)) {
      length += next.bytes;
    } else {
      break;
    }
  }
  return length;
}

}  // namespace

bool is_name(std::string_view text) {
  return !text.empty() && length_of_name(text) == text.size();
}

bool Lexer::read(Line& line) {
  line.tokens.clear();
  while (true) {
    const Position after_token = at_;
    const int blanks = skip_blanks();
    if (at_end() && !open_brackets_.empty()) {
      source_.fail_at(open_brackets_.back(), "this '{}' is never closed",
                      text_[open_brackets_.back()]);
    }
    if (at_end() || skip_line_break()) {
      if (!line.tokens.empty() && open_brackets_.empty()) {
        line.tokens.push_back({Token::Kind::end, after_token, {}});
        return true;
      }
      if (at_end() && open_brackets_.empty()) {
        return false;
      }
      continue;
    }
    if (line.tokens.empty()) {
      line.indent = blanks;
    }
    if (std::ssize(line.tokens) > kMaxSteps) {
      source_.fail_at(at_, "the line has more than {} parts", kMaxSteps);
    }
    line.tokens.push_back(read_token());
    track_bracket(line.tokens.back());
  }
}

char Lexer::peek(Position ahead) const {
  return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
}

bool Lexer::skip_line_break() {
  const Position start = at_;
  at_ += peek() == '\r' ? 1 : 0;
  at_ += peek() == '\n' ? 1 : 0;
  return at_ != start;
}

// Skips spaces, comments and backslashes that join lines, and returns the width of the spaces.
int Lexer::skip_blanks() {
  int width = 0;
  while (true) {
    if (peek() == ' ' || peek() == '\f' || peek() == '\t') {
      width += peek() == '\t' ? kTabWidth - width % kTabWidth : 1;
      ++at_;
    } else if (text_.substr(at_).starts_with(kNoBreakSpace)) {
      ++width;
      at_ += kNoBreakSpace.size();
    } else if (peek() == '#') {
      at_ = static_cast<Position>(std::min(text_.find_first_of("\r\n", at_), text_.size()));
    } else if (peek() == '\\') {
      const Position backslash = at_;
      at_ = static_cast<Position>(std::min(text_.find_first_not_of(" \t", at_ + 1), text_.size()));
      if (!skip_line_break()) {
        source_.fail_at(backslash, "a backslash must come last in its line, before another line");
      }
    } else {
      return width;
    }
  }
}

Token Lexer::take(Token::Kind kind, std::size_t length) {
  const Token token = {kind, at_, text_.substr(at_, length)};
  at_ += static_cast<Position>(length);
  return token;
}

Token Lexer::read_token() {
  const std::string_view rest = text_.substr(at_);
  if (is_digit(peek()) || (peek() == '.' && is_digit(peek(1)))) {
    return read_number();
  }
  if (peek() == 'r' && (peek(1) == '"' || peek(1) == '\'')) {
    ++at_;
  }
  if (peek() == '"' || peek() == '\'') {
    return read_string();
  }
  if (const std::size_t length = length_of_name(rest); length > 0) {
    return take(Token::Kind::name, length);
  }
  for (const std::string_view symbol : kLongSymbols) {
    if (rest.starts_with(symbol)) {
      return take(Token::Kind::symbol, symbol.size());
    }
  }
  if (kShortSymbols.find(peek()) != std::string_view::npos) {
    return take(Token::Kind::symbol, 1);
  }
  if (const Character character = decode(rest); character.bytes > 0) {
    source_.fail_at(at_, "unexpected character '{}' (U+{:04X})", rest.substr(0, character.bytes),
                    static_cast<std::uint32_t>(character.code));
  }
  if (peek() > ' ' && peek() <= '~') {
    source_.fail_at(at_, "unexpected character '{}'", peek());
  }
  source_.fail_at(at_, "unexpected byte 0x{:02X}: a program must be UTF-8 text",
                  static_cast<unsigned char>(peek()));
}

// Takes all that could belong to the number, so that `1x` and `1.2.3` are each one mistake.
Token Lexer::read_number() {
  const bool is_hex = peek() == '0' && (peek(1) == 'x' || peek(1) == 'X');
  Position length = 1;
  while (true) {
    const char next = peek(length);
    const bool follows_e = !is_hex && (peek(length - 1) == 'e' || peek(length - 1) == 'E');
    if (!is_word_byte(next) && next != '.' && !(follows_e && (next == '+' || next == '-'))) {
      return take(Token::Kind::number, length);
    }
    ++length;
  }
}

Token Lexer::read_string() {
  const Position start = at_;
  const bool is_long = peek(1) == peek() && peek(2) == peek();
  const std::string_view quotes = take(Token::Kind::symbol, is_long ? 3 : 1).text;
  const Position first = at_;
  while (!at_end() && (is_long || (peek() != '\n' && peek() != '\r'))) {
    if (text_.substr(at_).starts_with(quotes)) {
      const Token token = {Token::Kind::string, start, text_.substr(first, at_ - first)};
      at_ += static_cast<Position>(quotes.size());
      return token;
    }
    at_ += peek() == '\\' ? 2 : 1;
  }
  source_.fail_at(start, "this string is never closed");
}

void Lexer::track_bracket(const Token& token) {
  if (token.is("(") || token.is("[")) {
    if (std::ssize(open_brackets_) >= kMaxNesting) {
      source_.fail_at(token.position, "the nesting is over the limit of {}", kMaxNesting);
    }
    open_brackets_.push_back(token.position);
  } else if (token.is(")") || token.is("]")) {
    if (open_brackets_.empty()) {
      source_.fail_at(token.position, "this '{}' closes nothing", token.text);
    }
    const char opening = text_[open_brackets_.back()];
    if ((opening == '(') != token.is(")")) {
      source_.fail_at(token.position, "this '{}' does not match the '{}' at {}", token.text,
                      opening, source_.locate(open_brackets_.back()));
    }
    open_brackets_.pop_back();
  }
}

}  // namespace kiln::ir::text
