#include "ir/text/expression_parser.hpp"

#include <algorithm>
#include <array>

#include "ir/text/limits.hpp"
#include "ir/text/number_literal.hpp"

namespace kiln::ir::text {
namespace {

using enum Instruction::Kind;

struct Operator {
  std::string_view symbol;
  std::string_view operation;
  int precedence;
};

constexpr int kComparison = 1;
constexpr int kPower = 8;  // Binds more tightly than a unary operator, so `unary` takes it.

constexpr std::array<Operator, 19> kOperators = {{
    {"==", "equal", kComparison},
    {"!=", "not_equal", kComparison},
    {"<", "less", kComparison},
    {"<=", "less_equal", kComparison},
    {">", "greater", kComparison},
    {">=", "greater_equal", kComparison},
    {"|", "bitwise_or", 2},
    {"^", "bitwise_xor", 3},
    {"&", "bitwise_and", 4},
    {"<<", "left_shift", 5},
    {">>", "right_shift", 5},
    {"+", "add", 6},
    {"-", "subtract", 6},
    {"*", "multiply", 7},
    {"/", "divide", 7},
    {"//", "floor_divide", 7},
    {"%", "mod", 7},
    {"@", "matmul", 7},
    {"**", "power", kPower},
}};

const Operator* find_operator(std::string_view symbol) {
  const auto* found = std::ranges::find(kOperators, symbol, &Operator::symbol);
  return found == kOperators.end() ? nullptr : found;
}

int precedence_of(const Token& token) {
  const Operator* found = token.kind == Token::Kind::symbol ? find_operator(token.text) : nullptr;
  return found != nullptr ? found->precedence : 0;
}

// What to write in place of a part of Python that programs lack.
std::string_view advice_for(const Token& token) {
  if (token.is("and") || token.is("or") || token.is("not")) {
    return "; logic is written with &, | and ~";
  }
  if (token.is("if")) {
    return "; a choice is written where(condition, a, b)";
  }
  return token.is("for") ? "; a program has no loops" : "";
}

}  // namespace

std::string_view operation_of(std::string_view symbol) {
  const Operator* found = find_operator(symbol);
  return found != nullptr ? found->operation : "";
}

const Token& ExpressionParser::peek(std::size_t ahead) const {
  return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++at_;
  return token;
}

bool ExpressionParser::accept(std::string_view spelling) {
  const bool found = peek().is(spelling);
  at_ += found ? 1 : 0;
  return found;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) {
    unexpected(fmt::format("'{}'", spelling));
  }
}

const Token& ExpressionParser::expect_name(std::string_view role) {
  const Token& token = peek();
  if (token.kind != Token::Kind::name || token.is("True") || token.is("False") ||
      token.is("None")) {
    unexpected(role);
  }
  return next();
}

void ExpressionParser::unexpected(std::string_view expected) const {
  const Token& token = peek();
  if (token.kind == Token::Kind::end) {
    source_.fail_at(token.position, "expected {}, but the line ends", expected);
  }
  const std::string_view advice =
      advice_for(at_ > 0 && tokens_[at_ - 1].is("not") ? tokens_[at_ - 1] : token);
  source_.fail_at(token.position, "expected {}, not '{:.40}'{}", expected, token.text, advice);
}

void ExpressionParser::emit(Code& code, const Instruction& instruction) {
  code.push_back(instruction);
  ++cost_.steps;
  if (instruction.kind == call) {
    const Cost& callee = module_.functions.at(instruction.name).cost;
    cost_.steps += callee.steps;
    cost_.depth = std::max(cost_.depth, callee.depth + 1);
  }
  if (cost_.depth > kMaxCallDepth) {
    source_.fail_at(instruction.position, "calls are nested over the limit of {} deep",
                    kMaxCallDepth);
  }
  if (cost_.steps > kMaxSteps) {
    source_.fail_at(instruction.position,
                    "with its calls written out, the function is over the limit of {} steps",
                    kMaxSteps);
  }
}

void ExpressionParser::expression(Code& code) {
  binary(code, kComparison);
}

void ExpressionParser::expression_list(Code& code) {
  const Position position = peek().position;
  expression(code);
  if (!peek().is(",")) {
    return;
  }
  std::size_t count = 1;
  while (accept(",") && peek().kind != Token::Kind::end && !peek().is(")") && !peek().is(";")) {
    expression(code);
    ++count;
  }
  emit(code, {tuple, position, {}, count});
}

void ExpressionParser::binary(Code& code, int lowest_precedence) {
  unary(code);
  while (precedence_of(peek()) >= lowest_precedence) {
    const Token& symbol = next();
    const int precedence = precedence_of(symbol);
    binary(code, precedence + 1);
    emit(code, {operation, symbol.position, operation_of(symbol.text), 2});
    if (precedence == kComparison && precedence_of(peek()) == kComparison) {
      source_.fail_at(peek().position, "comparisons can't be chained; write (a < b) & (b < c)");
    }
  }
}

// Every recursion of the grammar passes through here.
void ExpressionParser::unary(Code& code) {
  const Token& first = peek();
  if (++depth_ > kMaxNesting) {
    source_.fail_at(first.position, "the nesting is over the limit of {}", kMaxNesting);
  }
  if (accept("+")) {
    unary(code);
  } else if (accept("-") || accept("~")) {
    unary(code);
    emit(code, {operation, first.position, first.is("-") ? "negative" : "invert", 1});
  } else {
    primary(code);
    trailers(code);
    if (const Token& symbol = peek(); accept("**")) {
      unary(code);
      emit(code, {operation, symbol.position, operation_of(symbol.text), 2});
    }
  }
  --depth_;
}

void ExpressionParser::trailers(Code& code) {
  while (true) {
    const Position position = peek().position;
    if (accept("[")) {
      subscript(code, position);
    } else if (accept(".")) {
      const Token& member = expect_name("a method or an attribute");
      if (accept("(")) {
        emit(code, {operation, member.position, member.text, 1 + arguments(code)});
      } else {
        emit(code, {attribute, member.position, member.text, 1});
      }
    } else {
      return;
    }
  }
}

void ExpressionParser::primary(Code& code) {
  const Token& token = peek();
  if (token.kind == Token::Kind::name) {
    name(code);
  } else if (token.kind == Token::Kind::number) {
    literal(code, token.position, parse_number(next(), source_));
  } else if (token.kind == Token::Kind::string) {
    literal(code, token.position, next().text);
  } else if (accept("...")) {
    literal(code, token.position, Ellipsis{});
  } else if (accept("(")) {
    parenthesised(code, token.position);
  } else if (accept("[")) {
    emit(code, {list, token.position, {}, items_until("]", [&] { expression(code); })});
  } else {
    unexpected("an expression");
  }
}

// Functions and variables are looked up apart, so a variable called `sum` does not hide `sum(x)`.
void ExpressionParser::name(Code& code) {
  const Token& token = next();
  if (token.is("True") || token.is("False")) {
    literal(code, token.position, token.is("True"));
  } else if (token.is("None")) {
    literal(code, token.position, None{});
  } else if (accept("(")) {
    const Instruction::Kind kind = module_.functions.contains(token.text) ? call : operation;
    emit(code, {kind, token.position, token.text, arguments(code)});
  } else {
    emit(code, {load, token.position, token.text});
  }
}

void ExpressionParser::parenthesised(Code& code, Position position) {
  if (peek().is(")")) {
    emit(code, {tuple, position});
  } else {
    expression_list(code);
  }
  expect(")");
}

std::size_t ExpressionParser::arguments(Code& code) {
  bool has_keyword = false;
  return items_until(")", [&] {
    const Token& first = peek();
    if (first.kind == Token::Kind::name && peek(1).is("=")) {
      at_ += 2;
      expression(code);
      emit(code, {keyword, first.position, first.text});
      has_keyword = true;
    } else if (has_keyword) {
      source_.fail_at(first.position, "a positional argument can't follow a keyword argument");
    } else {
      expression(code);
    }
  });
}

void ExpressionParser::subscript(Code& code, Position position) {
  bool has_comma = false;
  const std::size_t count = items_until("]", [&] {
    index(code);
    has_comma = has_comma || peek().is(",");
  });
  if (has_comma || count == 0) {
    emit(code, {tuple, position, {}, count});
  }
  emit(code, {Instruction::Kind::subscript, position, {}, 2});
}

void ExpressionParser::index(Code& code) {
  const Position position = peek().position;
  const auto bound = [&] {
    if (peek().is(":") || peek().is(",") || peek().is("]")) {
      literal(code, position, None{});
    } else {
      expression(code);
    }
  };
  if (peek().is(",")) {
    unexpected("an index");
  }
  bound();
  if (!accept(":")) {
    return;
  }
  bound();
  if (accept(":")) {
    bound();
  } else {
    literal(code, position, None{});
  }
  emit(code, {slice, position, {}, 3});
}

void ExpressionParser::literal(Code& code, Position position, Value value) {
  emit(code, {Instruction::Kind::literal, position, {}, module_.literals.size()});
  module_.literals.push_back(std::move(value));
}

}  // namespace kiln::ir::text
