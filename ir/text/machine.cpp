#include "ir/text/machine.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <numbers>
#include <string>
#include <utility>

#include "base/dtype.hpp"
#include "ir/text/collections.hpp"
#include "ir/text/suggestion.hpp"

namespace kiln::ir::text {
namespace {

const Scope& predefined() {
  static const Scope scope = [] {
    Scope names = {{"inf", std::numeric_limits<double>::infinity()},
                   {"nan", std::numeric_limits<double>::quiet_NaN()},
                   {"pi", std::numbers::pi}};
    for (int number = 0; number < kDTypeCount; ++number) {
      const auto dtype = static_cast<DType>(number);
      names.emplace(dtype_name(dtype), Type{dtype});
    }
    return names;
  }();
  return scope;
}

template <class... Maps>
std::string suggestion_among(std::string_view name, const Maps&... maps) {
  std::vector<std::string_view> known;
  const auto add = [&](const auto& map) {
    for (const auto& entry : map) {
      known.push_back(entry.first);
    }
  };
  (add(maps), ...);
  return suggestion(name, known);
}

bool has_type(const Node& node, const Type& type) {
  return node.dtype == type.dtype && node.shape == type.shape;
}

}  // namespace

Machine::Machine(const Module& module, const Library& library)
    : module_(module), library_(library) {
  operations_.reserve(library.operations.size());
  for (const Operation& operation : library.operations) {
    operations_.emplace(operation.name, &operation);
  }
}

void Machine::define_constants() {
  run(module_.constants, constants_);
}

Value Machine::evaluate(const Code& code, Scope& scope) {
  run(code, scope);
  return pop();
}

NodePtr Machine::tensor_of(const Value& value) {
  return apply("array", {{value}}).as<Array>()->node;
}

std::optional<std::string_view> Machine::new_dimension(const Code& size, const Scope& scope) const {
  const Instruction& first = size.front();
  const bool is_new = size.size() == 1 && first.kind == Instruction::Kind::load &&
                      !scope.contains(first.name) && !constants_.contains(first.name);
  return is_new ? std::optional(first.name) : std::nullopt;
}

Type Machine::type_of(const Annotation& annotation, Scope& scope) {
  Scope no_dimensions;
  const Value dtype = evaluate(annotation.dtype, no_dimensions);
  if (!dtype.is<Type>()) {
    fail(ErrorKind::dtype, "expected a type, such as f32[N, 4], not {}", describe(dtype));
  }
  std::vector<Value> sizes;
  for (const Code& size : annotation.sizes) {
    sizes.push_back(evaluate(size, scope));
  }
  return *(sizes.empty() ? dtype : subscript(dtype, tuple_of(std::move(sizes)))).as<Type>();
}

void Machine::define(std::string_view parameter, Value value, Scope& scope) {
  if (!scope.emplace(parameter, std::move(value)).second) {
    fail(ErrorKind::argument, "'{}' names both a parameter and a dimension", parameter);
  }
}

void Machine::run(const Code& code, Scope& scope) {
  for (const Instruction& instruction : code) {
    move_to(instruction.position);
    execute(instruction, scope);
  }
}

void Machine::execute(const Instruction& instruction, Scope& scope) {
  using Kind = Instruction::Kind;
  const auto push = [&](Value value) { stack_.push_back({std::move(value)}); };
  const auto& [kind, position, name, count] = instruction;
  switch (kind) {
    case Kind::literal:
      return push(module_.literals[count]);
    case Kind::load:
      return push(load(name, scope));
    case Kind::store:
      scope.insert_or_assign(name, pop());
      return;
    case Kind::duplicate:
      return push(stack_.back().value);
    case Kind::unpack:
      return unpack(count);
    case Kind::tuple:
      return gather(Sequence::Kind::tuple, count);
    case Kind::list:
      return gather(Sequence::Kind::list, count);
    case Kind::slice:
      return gather(Sequence::Kind::slice, count);
    case Kind::keyword:
      stack_.back().keyword = name;
      return;
    case Kind::operation:
      return push(apply(name, pop(count)));
    case Kind::call:
      return push(call(module_.functions.at(name), pop(count)));
    case Kind::attribute:
      return push(attribute(name, pop()));
    case Kind::subscript: {
      Value index = pop();
      return push(subscript(pop(), std::move(index)));
    }
    case Kind::check: {
      const Value value = pop();
      return push(checked(value, pop()));
    }
  }
}

Value Machine::pop() {
  Value value = std::move(stack_.back().value);
  stack_.pop_back();
  return value;
}

std::vector<Passed> Machine::pop(std::size_t count) {
  const auto first = stack_.end() - static_cast<std::ptrdiff_t>(count);
  std::vector<Passed> values(std::move_iterator{first}, std::move_iterator{stack_.end()});
  stack_.erase(first, stack_.end());
  return values;
}

Value Machine::load(std::string_view name, const Scope& scope) {
  for (const Scope* candidate : {&scope, &std::as_const(constants_), &predefined()}) {
    if (const auto found = candidate->find(name); found != candidate->end()) {
      return found->second;
    }
  }
  if (module_.functions.contains(name)) {
    return name_function(module_.functions.at(name));
  }
  if (name == "np" || name == "numpy" || name == "torch" || name == "F" || name == "math") {
    fail(ErrorKind::syntax, "unknown name '{0}'; write exp(x), not {0}.exp(x)", name);
  }
  if (name == "newaxis") {
    fail(ErrorKind::syntax, "unknown name 'newaxis'; write None");
  }
  fail(ErrorKind::syntax, "unknown name '{}'{}", name,
       suggestion_among(name, scope, constants_, predefined()));
}

FunctionName Machine::name_function(const Function& function) {
  const bool is_above = function.position < trail_.back();
  const auto call_elementwise = [this, &function, is_above](std::vector<Value> arguments) {
    if (!is_above) {
      fail(ErrorKind::syntax, "'{}' must be defined above the line that names it", function.name);
    }
    // This also bounds the recursion.
    if (std::exchange(is_elementwise_, true)) {
      fail(ErrorKind::argument, "'{}' can't be applied inside a function of single elements",
           function.name);
    }
    std::vector<Passed> passed;
    for (Value& argument : arguments) {
      passed.push_back({std::move(argument)});
    }
    Value result = call(function, std::move(passed));
    is_elementwise_ = false;
    return result;
  };
  return {function.name, std::ranges::count(function.parameters, false, &Parameter::is_optional),
          call_elementwise};
}

void Machine::unpack(std::size_t count) {
  const Value value = pop();
  const Sequence* collection = value.as_collection();
  if (collection == nullptr || collection->items().size() != count) {
    fail(ErrorKind::argument, "can't unpack {} into {} variables", describe(value), count);
  }
  while (count > 0) {
    stack_.push_back({collection->items()[--count]});
  }
}

void Machine::gather(Sequence::Kind kind, std::size_t count) {
  std::vector<Value> items;
  for (Passed& item : pop(count)) {
    items.push_back(std::move(item.value));
  }
  stack_.push_back({Sequence(kind, std::move(items))});
}

Value Machine::attribute(std::string_view name, Value owner) {
  const std::string key = "." + std::string(name);
  if (!operations_.contains(key)) {
    fail(ErrorKind::syntax, "unknown attribute '{}'{}", name,
         operations_.contains(name) ? "; to call it, add ()" : suggestion_among(key, operations_));
  }
  return apply(key, {{std::move(owner)}});
}

Value Machine::subscript(Value whole, Value index) {
  if (std::optional<Value> part = subscript_of(whole, index)) {
    return *std::move(part);
  }
  return apply("[]", {{std::move(whole)}, {std::move(index)}});
}

Value Machine::apply(std::string_view name, std::vector<Passed> passed) {
  if (passed.size() == 2) {
    if (std::optional<Value> joined = combine_collections(name, passed[0].value, passed[1].value)) {
      return *std::move(joined);
    }
  }
  const auto found = operations_.find(name);
  if (found == operations_.end()) {
    unknown_function(name);
  }
  Value result = found->second->run(Arguments(*found->second, passed));
  library_.check_growth();
  return result;
}

void Machine::unknown_function(std::string_view name) const {
  if (module_.functions.contains(name)) {
    fail(ErrorKind::syntax,
         "'{0}' can't be called here: a function calls only those defined above it, as {0}(...)",
         name);
  }
  if (parse_dtype(name)) {
    fail(ErrorKind::syntax, "a dtype can't be called; write astype(x, {})", name);
  }
  fail(ErrorKind::syntax, "unknown function '{}'{}", name,
       suggestion_among(name, operations_, module_.functions));
}

// The parser has bounded how deep this recurses.
Value Machine::call(const Function& function, std::vector<Passed> passed) {
  std::vector<std::optional<Value>> given =
      match_parameters(function.name, function.parameters, passed);
  trail_.push_back(function.position);
  Scope scope;
  std::vector<Value> values;
  for (std::size_t i = 0; i < given.size(); ++i) {
    values.push_back(given[i] ? *std::move(given[i])
                              : evaluate(function.declarations[i].default_value, scope));
  }
  check_arguments(function, values, scope);
  for (std::size_t i = 0; i < values.size(); ++i) {
    move_to(function.declarations[i].position);
    define(function.parameters[i].name, std::move(values[i]), scope);
  }
  Value result = evaluate(function.body, scope);
  trail_.pop_back();
  return result;
}

// Binds the dimensions from the arguments, and only then compares, so that a size may be a formula
// in a dimension that a later parameter introduces.
void Machine::check_arguments(const Function& function, std::span<Value> values, Scope& scope) {
  // The mistake is the caller's, so the error is placed at the call.
  const auto refuse = [&](std::size_t i, ErrorKind kind, const std::string& expected) {
    trail_.pop_back();
    fail(kind, "{}: {} must be {}, not {}", function.name, function.parameters[i].name, expected,
         describe(values[i]));
  };
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::optional<Annotation>& annotation = function.declarations[i].annotation;
    if (!annotation || annotation->sizes.empty()) {
      continue;
    }
    const auto* array = values[i].as<Array>();
    if (array == nullptr || array->node->shape.size() != annotation->sizes.size()) {
      refuse(i, ErrorKind::shape, fmt::format("a tensor of rank {}", annotation->sizes.size()));
    }
    for (std::size_t axis = 0; axis < annotation->sizes.size(); ++axis) {
      if (const std::optional<std::string_view> name =
              new_dimension(annotation->sizes[axis], scope)) {
        scope.emplace(*name, array->node->shape[axis]);
      }
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (const std::optional<Annotation>& annotation = function.declarations[i].annotation) {
      const Type type = expected_type(type_of(*annotation, scope), values[i]);
      values[i] = conformed(values[i], type.dtype);
      const auto* array = values[i].as<Array>();
      if (array == nullptr || !has_type(*array->node, type)) {
        const bool has_dtype = array != nullptr && array->node->dtype == type.dtype;
        refuse(i, has_dtype ? ErrorKind::shape : ErrorKind::dtype, to_string(type));
      }
    }
  }
}

Type Machine::expected_type(const Type& annotated, const Value& value) const {
  const auto* array = value.as<Array>();
  const bool takes_any_shape = is_elementwise_ && array != nullptr && annotated.shape.empty();
  return takes_any_shape ? Type{annotated.dtype, array->node->shape} : annotated;
}

// A number takes the dtype that is asked of it, unless it would lose its fraction.
Value Machine::conformed(const Value& value, DType dtype) {
  const auto* array = value.as<Array>();
  const bool is_computed = array != nullptr && array->number != nullptr;
  const bool is_position = is_elementwise_ && array != nullptr && array->node->dtype == i64;
  const bool has_fraction = value.is<double>() || (is_computed && is_float(array->node->dtype));
  const bool is_number = is_computed || has_fraction || value.is<Index>() || value.is<bool>();
  if (!(is_number || is_position) || (has_fraction && !is_float(dtype))) {
    return value;
  }
  return apply("astype", {{value}, {Type{dtype}}});
}

Value Machine::checked(const Value& value, const Value& annotation) {
  if (const auto* type = annotation.as<Type>()) {
    Value result = conformed(value, type->dtype);
    if (!result.is<Array>() || !has_type(*result.as<Array>()->node, expected_type(*type, result))) {
      fail(ErrorKind::shape, "the annotation says {}, but this is {}", to_string(*type),
           describe(value));
    }
    return result;
  }
  const Sequence* types = annotation.as_collection();
  const Sequence* values = value.as_collection();
  if (types == nullptr || values == nullptr || types->items().size() != values->items().size()) {
    fail(ErrorKind::shape, "the annotation is {}, but this is {}", describe(annotation),
         describe(value));
  }
  std::vector<Value> results;
  for (std::size_t i = 0; i < types->items().size(); ++i) {
    results.push_back(checked(values->items()[i], types->items()[i]));
  }
  return tuple_of(std::move(results));
}

}  // namespace kiln::ir::text
