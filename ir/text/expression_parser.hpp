#pragma once

#include <string_view>

#include "ir/text/lexer.hpp"
#include "ir/text/syntax.hpp"

namespace kiln::ir::text {

/// NumPy's name for a binary operator, or nothing.
std::string_view operation_of(std::string_view symbol);

/// Walks along the tokens of one line, and compiles the expressions in it.
class ExpressionParser {
 public:
  /// Everything is borrowed. `cost` grows by what the compiled code will take.
  ExpressionParser(const Source& source, Module& module, const Line& line, Cost& cost)
      : source_(source), module_(module), tokens_(line.tokens), cost_(cost) {}

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  const Token& expect_name(std::string_view role);
  [[noreturn]] void unexpected(std::string_view expected) const;

  void expression(Code& code);

  /// One expression, or several with commas, which make a tuple.
  void expression_list(Code& code);

  void emit(Code& code, const Instruction& instruction);

  /// Calls `item` for each of the items up to `closing`, which it consumes. Returns their number.
  template <class Item>
  std::size_t items_until(std::string_view closing, Item item) {
    std::size_t count = 0;
    while (!accept(closing)) {
      item();
      ++count;
      if (!peek().is(closing) && !accept(",")) {
        unexpected(fmt::format("',' or '{}'", closing));
      }
    }
    return count;
  }

 private:
  void binary(Code& code, int lowest_precedence);
  void unary(Code& code);
  void trailers(Code& code);
  void primary(Code& code);
  void name(Code& code);
  void parenthesised(Code& code, Position position);
  std::size_t arguments(Code& code);
  void subscript(Code& code, Position position);
  void index(Code& code);
  void literal(Code& code, Position position, Value value);

  const Source& source_;
  Module& module_;
  const std::vector<Token>& tokens_;
  Cost& cost_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace kiln::ir::text
