// Definitions and statements. No word is reserved but True, False and None: `def` and `return`
// count only where a statement starts.
#include "ir/text/parser.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "ir/text/expression_parser.hpp"

namespace kiln::ir::text {
namespace {

using enum Instruction::Kind;

constexpr std::array<std::string_view, 12> kUnsupportedStatements = {
    "if",  "elif",  "else",   "for",  "while",  "with",
    "try", "class", "import", "from", "assert", "pass"};

bool ends_statement(const Token& token) {
  return token.kind == Token::Kind::end || token.is(";");
}

// Whether an `=` outside brackets lies ahead in this statement.
bool assignment_ahead(const ExpressionParser& in) {
  int depth = 0;
  for (std::size_t ahead = 0; !ends_statement(in.peek(ahead)); ++ahead) {
    const Token& token = in.peek(ahead);
    depth += token.is("(") || token.is("[") ? 1 : 0;
    depth -= token.is(")") || token.is("]") ? 1 : 0;
    if (depth == 0 && token.is("=")) {
      return true;
    }
  }
  return false;
}

// The operation of `+=` and its like, or nothing.
std::string_view augmentation_of(const Token& token) {
  const bool is_augmented = token.kind == Token::Kind::symbol && token.text.ends_with('=') &&
                            operation_of(token.text).empty();
  return is_augmented ? operation_of(token.text.substr(0, token.text.size() - 1)) : "";
}

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source), lexer_(source) {}

  Module parse() && {
    Cost cost;
    advance();
    const int indent = line_.indent;
    while (has_line_) {
      ExpressionParser in(source_, module_, line_, cost);
      if (in.peek().is("def") && !in.peek(1).is("=")) {
        definition();
        continue;
      }
      if (line_.indent > indent) {
        source_.fail_at(in.peek().position, "this line is indented, but is not in a function");
      }
      statements(in, module_.constants, nullptr);
      advance();
    }
    return std::move(module_);
  }

 private:
  void advance() { has_line_ = lexer_.read(line_); }

  void definition() {
    Function function;
    const int indent = line_.indent;
    ExpressionParser header(source_, module_, line_, function.cost);
    const bool is_annotated = signature(header, function);
    statements(header, function.body, &function);
    for (advance(); has_line_ && line_.indent > indent; advance()) {
      ExpressionParser in(source_, module_, line_, function.cost);
      statements(in, function.body, &function);
    }
    if (function.return_position == 0) {
      source_.fail_at(function.position, "'{}' has no 'return' in its indented body",
                      function.name);
    }
    if (is_annotated) {
      function.body.push_back({check, function.return_position});
    }
    module_.last_function = function.name;
    module_.functions.emplace(module_.last_function, std::move(function));
  }

  // Up to the colon. Returns whether the result is annotated.
  bool signature(ExpressionParser& in, Function& function) {
    in.expect("def");
    const Token& name = in.expect_name("the function's name");
    if (const auto other = module_.functions.find(name.text); other != module_.functions.end()) {
      source_.fail_at(name.position, "'{}' is already defined at {}", name.text,
                      source_.locate(other->second.position));
    }
    function.name = name.text;
    function.position = name.position;
    in.expect("(");
    std::unordered_set<std::string_view> names;
    in.items_until(")", [&] {
      const Token& parameter = in.expect_name("a parameter's name");
      if (!names.insert(parameter.text).second) {
        source_.fail_at(parameter.position, "there are two parameters called '{}'", parameter.text);
      }
      function.declarations.push_back(declaration(in, parameter.position));
      const bool has_default = !function.declarations.back().default_value.empty();
      function.parameters.push_back({.name = parameter.text, .is_optional = has_default});
    });
    const bool is_annotated = in.accept("->");
    if (is_annotated) {
      in.expression(function.body);
    }
    in.expect(":");
    return is_annotated;
  }

  static Declaration declaration(ExpressionParser& in, Position position) {
    Declaration declared = {position};
    if (in.accept(":")) {
      Annotation& annotation = declared.annotation.emplace();
      const Token& dtype = in.expect_name("a type, such as f32[N, 4]");
      in.emit(annotation.dtype, {load, dtype.position, dtype.text});
      if (in.accept("[")) {
        in.items_until("]", [&] { in.expression(annotation.sizes.emplace_back()); });
      }
    }
    if (in.accept("=")) {
      in.expression(declared.default_value);
    }
    return declared;
  }

  // The rest of a line, which belongs to `function` or, if that is null, to none.
  void statements(ExpressionParser& in, Code& code, Function* function) {
    while (in.peek().kind != Token::Kind::end) {
      if (function != nullptr && function->return_position != 0) {
        source_.fail_at(in.peek().position, "nothing can follow 'return' in a function");
      }
      statement(in, code, function);
      if (!ends_statement(in.peek())) {
        in.unexpected("the end of the line");
      }
      in.accept(";");
    }
  }

  void statement(ExpressionParser& in, Code& code, Function* function) {
    const Token& first = in.peek();
    const bool is_variable = in.peek(1).is("=") || in.peek(1).is(",");
    if (first.kind == Token::Kind::string) {
      in.next();  // A docstring.
    } else if (const std::string_view name = augmentation_of(in.peek(1)); !name.empty()) {
      augmented_assignment(in, code, name);
    } else if (first.is("return") && !is_variable) {
      if (function == nullptr) {
        source_.fail_at(first.position, "this 'return' is not indented under a 'def'");
      }
      function->return_position = in.next().position;
      in.expression_list(code);
    } else if (first.is("def") && !is_variable) {
      source_.fail_at(first.position, "a 'def' can't be inside another");
    } else if (!is_variable && std::ranges::count(kUnsupportedStatements, first.text) != 0) {
      source_.fail_at(first.position,
                      "'{}' is not supported: a program has only 'def', assignments and 'return'",
                      first.text);
    } else {
      assignment(in, code);
    }
  }

  static void augmented_assignment(ExpressionParser& in, Code& code, std::string_view name) {
    const Token& variable = in.expect_name("a variable");
    const Position position = in.next().position;
    in.emit(code, {load, variable.position, variable.text});
    in.expression_list(code);
    in.emit(code, {operation, position, name, 2});
    in.emit(code, {store, variable.position, variable.text});
  }

  void assignment(ExpressionParser& in, Code& code) {
    const Position position = in.peek().position;
    if (!assignment_ahead(in)) {
      in.expression_list(code);
      if (!augmentation_of(in.peek()).empty()) {
        refuse_change(position);
      }
      if (!ends_statement(in.peek())) {
        in.unexpected("'='");
      }
      source_.fail_at(position, "this value is not used: assign it or return it");
    }
    Code stores;
    do {
      Code target = targets(in);
      if (stores.empty() && target.size() == 1 && in.accept(":")) {
        in.expression(code);
        stores.push_back({check, position});
      }
      in.expect("=");
      if (assignment_ahead(in)) {
        stores.push_back({duplicate, position});
      }
      stores.insert(stores.end(), target.begin(), target.end());
    } while (assignment_ahead(in));
    in.expression_list(code);
    for (const Instruction& instruction : stores) {
      in.emit(code, instruction);
    }
  }

  // The code that stores into `a` or `a, (b, c)`. The lexer bounds how deep this recurses.
  Code targets(ExpressionParser& in) {
    Code code = {{unpack, in.peek().position}};
    bool has_comma = false;
    do {
      const Code item = target(in);
      code.insert(code.end(), item.begin(), item.end());
      ++code.front().count;
      has_comma = has_comma || in.peek().is(",");
    } while (in.accept(",") && !in.peek().is("=") && !in.peek().is(")"));
    if (!has_comma) {
      code.erase(code.begin());
    }
    return code;
  }

  Code target(ExpressionParser& in) {
    if (in.accept("(")) {
      Code code = targets(in);
      in.expect(")");
      return code;
    }
    const Token& variable = in.expect_name("a variable to assign to");
    if (in.peek().is("[") || in.peek().is(".")) {
      refuse_change(variable.position);
    }
    return {{store, variable.position, variable.text}};
  }

  [[noreturn]] void refuse_change(Position position) const {
    source_.fail_at(position,
                    "a value can't be changed; update_slice(x, v, start) makes a new one");
  }

  const Source& source_;
  Lexer lexer_;
  Line line_;
  bool has_line_ = false;
  Module module_;
};

}  // namespace

Module parse(const Source& source) {
  return Parser(source).parse();
}

}  // namespace kiln::ir::text
