#include "jit/bundle/encoding.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <concepts>
#include <ranges>
#include <utility>

#include "base/dtype.hpp"
#include "base/json.hpp"
#include "base/parse_number.hpp"
#include "jit/bundle/schema.hpp"

namespace kiln::bundle {
namespace {

using Json = nlohmann::json;

// A formula is postfix text, such as "$0 7 + 8 //", where $0 is the first symbol.
constexpr auto kOperators = std::to_array<std::pair<Formula::Op, std::string_view>>({
    {Formula::Op::add, "+"},
    {Formula::Op::multiply, "*"},
    {Formula::Op::floor_div, "//"},
    {Formula::Op::floor_mod, "%"},
    {Formula::Op::min, "min"},
    {Formula::Op::max, "max"},
});
using Operator = decltype(kOperators)::value_type;

[[noreturn]] void unknown(std::string_view kind, std::string_view name) {
  throw Unreadable(
      fmt::format("it has the {} '{:.40}', which this release does not know", kind, name),
      Unreadable::Cause::newer);
}

std::string print_formula(const Formula& formula) {
  std::string text;
  for (const auto& [op, operand] : formula.steps) {
    text += text.empty() ? "" : " ";
    if (op == Formula::Op::constant || op == Formula::Op::symbol) {
      text += fmt::format("{}{}", op == Formula::Op::symbol ? "$" : "", operand);
    } else {
      text += std::ranges::find(kOperators, op, &Operator::first)->second;
    }
  }
  return text;
}

Formula parse_formula(std::string_view text) {
  Formula formula;
  int depth = 0;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    Formula::Step& step = formula.steps.emplace_back();
    if (const auto* found = std::ranges::find(kOperators, word, &Operator::second);
        found != kOperators.end()) {
      step.op = found->first;
      if (--depth < 1) {
        throw Unreadable("a formula has too few operands");
      }
      continue;
    }
    step.op = word.starts_with('$') ? Formula::Op::symbol : Formula::Op::constant;
    const std::string_view digits = word.substr(step.op == Formula::Op::symbol ? 1 : 0);
    const std::optional<std::int64_t> operand = parse_number<std::int64_t>(digits);
    if (!operand) {
      unknown("operator", word);
    }
    step.operand = *operand;
    ++depth;
  }
  if (depth > 1) {
    throw Unreadable("a formula has too many operands");
  }
  return formula;
}

template <class T>
constexpr bool kIsOptional = false;
template <class T>
constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
Json to_json(const T& value);
template <class T>
void from_json(const Json& json, T& value);

struct FieldWriter {
  Json object = Json::object();

  template <class T>
  void operator()(const char* name, const T& field) {
    object[name] = bundle::to_json(field);
  }

  template <class T>
  void added(const char* name, const T& field) {
    if (Json json = bundle::to_json(field); json != bundle::to_json(T{})) {
      object[name] = std::move(json);
    }
  }
};

struct FieldReader {
  const Json& object;
  std::vector<std::string_view> known = {};

  template <class T>
  void operator()(const char* name, T& field) {
    known.emplace_back(name);
    bundle::from_json(object.at(name), field);
  }

  template <class T>
  void added(const char* name, T& field) {
    field = T{};
    if (object.contains(name)) {
      (*this)(name, field);
    }
  }

  void refuse_unknown() const {
    if (known.size() == object.size()) {
      return;
    }
    for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
      if (!name.starts_with('_') && std::ranges::find(known, name) == known.end()) {
        unknown("field", name);
      }
    }
  }
};

template <class T>
Json to_json(const T& value) {
  if constexpr (std::integral<T> || std::same_as<T, std::string>) {
    return value;
  } else if constexpr (std::same_as<T, Formula>) {
    return print_formula(value);
  } else if constexpr (std::same_as<T, DType>) {
    return dtype_name(value);
  } else if constexpr (std::same_as<T, plan::Parameter::Source>) {
    return kSourceNames.at(static_cast<std::size_t>(value));
  } else if constexpr (std::same_as<T, KernelParameter::Kind>) {
    return static_cast<int>(value);
  } else if constexpr (kIsOptional<T>) {
    return value ? bundle::to_json(*value) : Json();
  } else if constexpr (std::ranges::range<T>) {
    Json list = Json::array();
    for (const auto& item : value) {
      list.push_back(bundle::to_json(item));
    }
    return list;
  } else {
    FieldWriter writer;
    fields(writer, const_cast<T&>(value));  // The writer only reads.
    return std::move(writer.object);
  }
}

template <class List>
void list_from(const Json& json, List& list) {
  const auto& items = json.get_ref<const Json::array_t&>();
  if constexpr (requires { list.resize(0); }) {
    list.resize(items.size());
  }
  if (list.size() != items.size()) {
    throw Unreadable("a list has the wrong length");
  }
  for (std::size_t i = 0; i < items.size(); ++i) {
    bundle::from_json(items[i], list[i]);
  }
}

template <class T>
void from_json(const Json& json, T& value) {
  const auto text = [&]() -> const std::string& { return json.get_ref<const std::string&>(); };
  if constexpr (std::same_as<T, bool> || std::same_as<T, std::string>) {
    json.get_to(value);
  } else if constexpr (std::integral<T>) {
    value = whole_number<T>(json);
  } else if constexpr (std::same_as<T, Formula>) {
    value = parse_formula(text());
  } else if constexpr (std::same_as<T, DType>) {
    const std::optional<DType> dtype = parse_dtype(text());
    if (!dtype) {
      unknown("dtype", text());
    }
    value = *dtype;
  } else if constexpr (std::same_as<T, plan::Parameter::Source>) {
    const auto* found = std::ranges::find(kSourceNames, text());
    if (found == kSourceNames.end()) {
      unknown("kind of parameter", text());
    }
    value = static_cast<T>(found - kSourceNames.begin());
  } else if constexpr (std::same_as<T, KernelParameter::Kind>) {
    value = static_cast<T>(whole_number<std::uint8_t>(json));
    if (value > T::hash_map) {
      unknown("kind of parameter", json.dump());
    }
  } else if constexpr (kIsOptional<T>) {
    if (!json.is_null()) {
      bundle::from_json(json, value.emplace());
    }
  } else if constexpr (std::ranges::range<T>) {
    list_from(json, value);
  } else {
    FieldReader reader = {json};
    fields(reader, value);
    reader.refuse_unknown();
  }
}

}  // namespace

template <class T>
std::string encode(const T& value) {
  return bundle::to_json(value).dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <class T>
T decode(std::string_view text) {
  try {
    T value;
    bundle::from_json(Json::parse(text), value);
    return value;
  } catch (const Json::exception& error) {
    throw Unreadable(fmt::format("{:.200}", error.what()));
  }
}

template std::string encode(const Index&);
template std::string encode(const std::vector<Family>&);
template std::string encode(const StoredPlan&);
template std::string encode(const StoredImage&);
template std::string encode(const Usage&);
template Index decode(std::string_view);
template std::vector<Family> decode(std::string_view);
template StoredPlan decode(std::string_view);
template StoredImage decode(std::string_view);
template Usage decode(std::string_view);

}  // namespace kiln::bundle
