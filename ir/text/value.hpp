// What an expression in program text evaluates to.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/graph.hpp"

namespace kiln::ir::text {

struct None {};
struct Ellipsis {};

/// A tensor, or a number that is not known until the program runs.
struct Array {
  NodePtr node;
  NodePtr number;  ///< Of a number, its value in 64 bits.
};

/// `f32[N, 4]`. A bare dtype is a type of rank 0.
struct Type {
  DType dtype;
  Indices shape;
};

struct Value;

/// A `def`, named as an argument.
struct FunctionName {
  std::string_view name;
  std::int64_t required_parameters = 0;
  /// Calls it on tensors that stand for single elements, so a bare dtype accepts any shape.
  std::function<Value(std::vector<Value>)> call_elementwise;
};

class Sequence {
 public:
  /// A slice has three items: start, stop and step.
  enum class Kind : std::uint8_t { tuple, list, slice };

  /// Throws if it is nested too deeply, or holds too many values at all depths together.
  Sequence(Kind kind, std::vector<Value> items);

  Kind kind() const { return kind_; }
  const std::vector<Value>& items() const { return *items_; }

 private:
  Kind kind_;
  int depth_ = 1;
  std::int64_t total_items_ = 0;
  std::shared_ptr<const std::vector<Value>> items_;
};

/// An Index is an integer or a dimension.
struct Value : std::variant<None, Ellipsis, bool, Index, double, std::string_view, Array, Type,
                            Sequence, FunctionName> {
  using variant::variant;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(this);
  }

  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(*this);
  }

  /// The sequence, if it is a tuple or a list.
  const Sequence* as_collection() const;
};

Value tuple_of(std::vector<Value> items);

/// "bf16[N, 4096]".
std::string to_string(const Type& type);

/// For errors: "a tuple of 3 items", "2.5", "f32[N]".
std::string describe(const Value& value);

}  // namespace kiln::ir::text
