#include "ir/text/operation.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.hpp"
#include "ir/text/suggestion.hpp"

namespace kiln::ir::text {
namespace {

std::vector<Parameter> parse_parameters(std::string_view text) {
  std::vector<Parameter> parameters;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    const std::string_view names = word.substr(0, word.find_first_of(".?"));
    const std::size_t bar = names.find('|');
    parameters.push_back({.name = names.substr(0, bar),
                          .alias = bar == std::string_view::npos ? "" : names.substr(bar + 1),
                          .is_optional = word.ends_with('?'),
                          .takes_rest = word.substr(names.size()).starts_with('.')});
  }
  return parameters;
}

std::string signature_of(std::string_view callee, std::span<const Parameter> parameters) {
  std::string names;
  for (const Parameter& parameter : parameters) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", parameter.name);
  }
  return fmt::format("{}({})", callee, names);
}

Value gather_rest(std::span<Passed> rest) {
  if (rest.size() == 1) {
    return std::move(rest.front().value);
  }
  std::vector<Value> items;
  for (Passed& item : rest) {
    items.push_back(std::move(item.value));
  }
  return tuple_of(std::move(items));
}

}  // namespace

std::vector<std::optional<Value>> match_parameters(std::string_view callee,
                                                   std::span<const Parameter> parameters,
                                                   std::span<Passed> passed) {
  const auto refuse = [&](const std::string& problem) {
    fail(ErrorKind::argument, "{} {}", signature_of(callee, parameters), problem);
  };
  const auto positional =
      static_cast<std::size_t>(std::ranges::count(passed, std::string_view(), &Passed::keyword));
  std::vector<std::optional<Value>> values(parameters.size());
  for (std::size_t i = 0; i < positional; ++i) {
    if (i == parameters.size()) {
      refuse(fmt::format("was given {} positional arguments", positional));
    }
    if (parameters[i].takes_rest) {
      values[i] = gather_rest(passed.subspan(i, positional - i));
      break;
    }
    values[i] = std::move(passed[i].value);
  }
  for (Passed& named : passed.subspan(positional)) {
    const auto parameter = std::ranges::find_if(parameters, [&](const Parameter& candidate) {
      return candidate.name == named.keyword || candidate.alias == named.keyword;
    });
    if (parameter == parameters.end()) {
      std::vector<std::string_view> names;
      std::ranges::transform(parameters, std::back_inserter(names), &Parameter::name);
      refuse(
          fmt::format("has no parameter '{}'{}", named.keyword, suggestion(named.keyword, names)));
    }
    if (std::exchange(values[parameter - parameters.begin()], std::move(named.value))) {
      refuse(fmt::format("was given '{}' twice", named.keyword));
    }
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (!values[i] && !parameters[i].is_optional) {
      refuse(fmt::format("is missing '{}'", parameters[i].name));
    }
  }
  return values;
}

bool Argument::flag() const {
  if (const auto* index = value_->as<Index>(); index != nullptr && (*index == 0 || *index == 1)) {
    return *index == 1;
  }
  if (!value_->is<bool>()) {
    refuse("True or False");
  }
  return *value_->as<bool>();
}

Index Argument::index() const {
  if (!value_->is<Index>()) {
    refuse("an integer or a dimension");
  }
  return *value_->as<Index>();
}

std::int64_t Argument::integer() const {
  const auto* index = value_->as<Index>();
  if (index == nullptr || !index->constant()) {
    refuse("a constant integer");
  }
  return index->offset();
}

int Argument::axis() const {
  if (!std::in_range<int>(integer())) {
    refuse("an axis");
  }
  return static_cast<int>(integer());
}

double Argument::real() const {
  if (const auto* index = value_->as<Index>(); index != nullptr && index->constant()) {
    return static_cast<double>(index->offset());
  }
  if (!value_->is<double>()) {
    refuse("a constant number");
  }
  return *value_->as<double>();
}

DType Argument::dtype() const {
  const auto* type = value_->as<Type>();
  if (type == nullptr || !type->shape.empty()) {
    refuse("a dtype, such as f32");
  }
  return type->dtype;
}

int Argument::choice(std::span<const std::string_view> choices) const {
  std::string expected;
  for (int i = 0; i < std::ssize(choices); ++i) {
    if (const auto* text = value_->as<std::string_view>(); text != nullptr && *text == choices[i]) {
      return i;
    }
    expected += fmt::format("{}'{}'", i == 0 ? "" : " or ", choices[i]);
  }
  refuse(expected);
}

std::vector<Argument> Argument::items() const {
  const Sequence* collection = value_->as_collection();
  if (collection == nullptr) {
    return {*this};
  }
  std::vector<Argument> items;
  for (const Value& item : collection->items()) {
    items.push_back(part(item));
  }
  return items;
}

void Argument::refuse(std::string_view expected) const {
  fail(ErrorKind::argument, "{}: {} must be {}, not {}", operation_, parameter_, expected,
       describe(*value_));
}

Arguments::Arguments(const Operation& operation, std::span<Passed> passed)
    : operation_(operation.name),
      parameters_(parse_parameters(operation.parameters)),
      values_(match_parameters(operation_, parameters_, passed)) {}

const std::optional<Value>& Arguments::find(std::string_view parameter) const {
  const auto found = std::ranges::find(parameters_, parameter, &Parameter::name);
  ensure(found != parameters_.end(), "an operation asks for a parameter that it does not declare");
  return values_[found - parameters_.begin()];
}

Argument Arguments::operator[](std::string_view parameter) const {
  static const Value none;
  const std::optional<Value>& value = find(parameter);
  return {operation_, parameter, value ? *value : none};
}

bool Arguments::is_none(std::string_view parameter) const {
  const std::optional<Value>& value = find(parameter);
  return value && value->is<None>();
}

}  // namespace kiln::ir::text
