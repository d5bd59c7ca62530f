// How program text calls out: the evaluator is handed a table of operations.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/text/value.hpp"

namespace kiln::ir::text {

/// A value as a call gives it.
struct Passed {
  Value value;
  std::string_view keyword;  ///< Empty if it is given by position.
};

struct Parameter {
  std::string_view name;
  std::string_view alias;
  bool is_optional = false;
  bool takes_rest = false;  ///< Several positional values arrive here as a tuple.
};

/// The value of each parameter, where one was passed. Throws if the call does not fit.
std::vector<std::optional<Value>> match_parameters(std::string_view callee,
                                                   std::span<const Parameter> parameters,
                                                   std::span<Passed> passed);

/// One argument of an operation. Each conversion throws, naming both, if the value is of another
/// kind.
class Argument {
 public:
  Argument(std::string_view operation, std::string_view parameter, const Value& value)
      : operation_(operation), parameter_(parameter), value_(&value) {}

  const Value& value() const { return *value_; }

  /// False if it was left out or is None.
  bool given() const { return !value_->is<None>(); }

  bool flag() const;
  Index index() const;
  std::int64_t integer() const;
  int axis() const;
  double real() const;
  DType dtype() const;

  /// The position of the string in `choices`.
  int choice(std::span<const std::string_view> choices) const;

  /// The items of a tuple or list. Any other value is its own one item.
  std::vector<Argument> items() const;

  /// `convert` applied to each item.
  template <class Convert>
  auto each(Convert convert) const {
    std::vector<std::invoke_result_t<Convert, Argument>> converted;
    for (const Argument& item : items()) {
      converted.push_back(std::invoke(convert, item));
    }
    return converted;
  }

  /// `convert` applied to the argument, if it is given.
  template <class Convert>
  std::optional<std::invoke_result_t<Convert, Argument>> maybe(Convert convert) const {
    if (!given()) {
      return std::nullopt;
    }
    return std::invoke(convert, *this);
  }

  /// Another value, such as a part of this one, that errors name in the same way.
  Argument part(const Value& value) const { return {operation_, parameter_, value}; }

  /// Throws "operation: parameter must be EXPECTED, not ...".
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  std::string_view operation_;
  std::string_view parameter_;
  const Value* value_;
};

class Arguments;

struct Operation {
  std::string_view name;
  /// Such as "x shape|newshape... axis?": `|` gives a second name, `...` takes the rest of the
  /// positional values, and `?` may be left out.
  std::string_view parameters;
  std::function<Value(const Arguments&)> run;
};

class Arguments {
 public:
  Arguments(const Operation& operation, std::span<Passed> passed);

  /// None if it was left out.
  Argument operator[](std::string_view parameter) const;

  /// Whether it was passed as None, where that means something else than leaving it out.
  bool is_none(std::string_view parameter) const;

 private:
  const std::optional<Value>& find(std::string_view parameter) const;

  std::string_view operation_;
  std::vector<Parameter> parameters_;
  std::vector<std::optional<Value>> values_;
};

/// Besides the functions that programs name, the evaluator looks for these: an operator under
/// NumPy's name for it, an attribute as ".name", "[]" for a subscript, and "array" and "astype" to
/// make a tensor of a number.
struct Library {
  std::span<const Operation> operations;
  /// Called after each operation; it throws once the graph has grown too large.
  std::function<void()> check_growth;
};

}  // namespace kiln::ir::text
