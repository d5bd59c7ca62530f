#pragma once

#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ir/text/operation.hpp"
#include "ir/text/syntax.hpp"

namespace kiln::ir::text {

using Scope = std::unordered_map<std::string_view, Value>;

/// Runs parsed code. Its errors carry no place: `trail` tells where they happened.
class Machine {
 public:
  Machine(const Module& module, const Library& library);

  /// Runs the assignments outside any function. This comes before anything else.
  void define_constants();

  /// The value that `code` leaves.
  Value evaluate(const Code& code, Scope& scope);

  /// Makes a tensor of `value`, which may be a number or a list.
  NodePtr tensor_of(const Value& value);

  /// The name, if a size in an annotation is a lone name that means nothing yet.
  std::optional<std::string_view> new_dimension(const Code& size, const Scope& scope) const;

  /// The type that `annotation` stands for, once its dimensions are in `scope`.
  Type type_of(const Annotation& annotation, Scope& scope);

  /// Gives a parameter its value. Throws if a dimension has its name.
  static void define(std::string_view parameter, Value value, Scope& scope);

  /// The place in each call that is in progress, outermost first.
  const std::vector<Position>& trail() const { return trail_; }
  void move_to(Position position) { trail_.back() = position; }

 private:
  void run(const Code& code, Scope& scope);
  void execute(const Instruction& instruction, Scope& scope);
  Value pop();
  std::vector<Passed> pop(std::size_t count);
  Value load(std::string_view name, const Scope& scope);
  FunctionName name_function(const Function& function);
  void unpack(std::size_t count);
  void gather(Sequence::Kind kind, std::size_t count);
  Value attribute(std::string_view name, Value owner);
  Value subscript(Value whole, Value index);
  Value apply(std::string_view name, std::vector<Passed> passed);
  Value call(const Function& function, std::vector<Passed> passed);
  void check_arguments(const Function& function, std::span<Value> values, Scope& scope);
  Type expected_type(const Type& annotated, const Value& value) const;
  Value conformed(const Value& value, DType dtype);
  Value checked(const Value& value, const Value& annotation);
  [[noreturn]] void unknown_function(std::string_view name) const;

  const Module& module_;
  const Library& library_;
  std::unordered_map<std::string_view, const Operation*> operations_;
  Scope constants_;
  std::vector<Passed> stack_;
  std::vector<Position> trail_ = {0};
  bool is_elementwise_ = false;  ///< Whether a call of `call_elementwise` is in progress.
};

}  // namespace kiln::ir::text
