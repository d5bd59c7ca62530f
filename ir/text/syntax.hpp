// Parsed program text. It is postfix code and not a tree, so that nothing has to recurse along a
// sum of ten thousand terms.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/text/operation.hpp"
#include "ir/text/source.hpp"

namespace kiln::ir::text {

struct Instruction {
  enum class Kind : std::uint8_t {
    literal,    ///< Pushes the module's literal number `count`.
    load,       ///< Pushes the variable `name`.
    store,      ///< Pops into the variable `name`.
    duplicate,  ///< Pushes the top value again.
    unpack,     ///< Replaces a tuple with its `count` items, the first on top.
    tuple,      ///< These three gather the top `count` values.
    list,
    slice,
    keyword,    ///< Marks the top value as the argument `name`.
    operation,  ///< Applies the library's operation `name` to the top `count` values.
    call,       ///< Likewise for a `def`.
    attribute,  ///< Replaces the top value with its attribute `name`.
    subscript,  ///< Pops an index and what it indexes.
    check,      ///< Holds the top value against the annotation below it, and drops that.
  };

  Kind kind;
  Position position;
  std::string_view name;
  std::size_t count = 0;
};

using Code = std::vector<Instruction>;

/// The type of a parameter. A size that is a lone name may introduce a dimension.
struct Annotation {
  Code dtype;
  std::vector<Code> sizes;
};

struct Declaration {
  Position position;
  std::optional<Annotation> annotation;
  Code default_value;
};

/// What running some code takes, with every call that it makes.
struct Cost {
  std::int64_t steps = 0;
  int depth = 0;
};

struct Function {
  std::string_view name;
  Position position;
  std::vector<Parameter> parameters;
  std::vector<Declaration> declarations;  ///< One a parameter.
  Code body;                              ///< Leaves the result on the stack.
  Position return_position = 0;
  Cost cost;
};

struct Module {
  std::vector<Value> literals;
  Code constants;  ///< The assignments outside any function.
  std::unordered_map<std::string_view, Function> functions;
  std::string_view last_function;
};

}  // namespace kiln::ir::text
