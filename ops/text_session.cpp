#include "ops/text_session.hpp"

#include <fmt/format.h>

#include <deque>

#include "base/error.hpp"
#include "ir/text/evaluator.hpp"
#include "ir/text/lexer.hpp"
#include "ops/program_text.hpp"

namespace kiln::detail {
namespace {

std::string size_as_json(const ir::Index& size) {
  return size.constant() ? size.to_string() : fmt::format("\"{}\"", size.to_string());
}

template <class Items, class Describe>
std::string json_array(const Items& items, const Describe& describe) {
  std::string joined;
  for (const auto& item : items) {
    joined += fmt::format("{}{}", joined.empty() ? "" : ", ", describe(item));
  }
  return fmt::format("[{}]", joined);
}

std::string value_as_json(const ir::text::Value& value) {
  if (const ir::text::Sequence* collection = value.as_collection()) {
    return json_array(collection->items(), value_as_json);
  }
  if (const auto* array = value.as<ir::text::Array>()) {
    return fmt::format(R"({{"dtype": "{}", "shape": {}}})", dtype_name(array->node->dtype),
                       json_array(array->node->shape, size_as_json));
  }
  if (const auto* index = value.as<ir::Index>()) {
    return index->constant() ? index->to_string()
                             : fmt::format(R"({{"dtype": "i64", "shape": [], "formula": {}}})",
                                           size_as_json(*index));
  }
  if (const auto* flag = value.as<bool>()) {
    return *flag ? "true" : "false";
  }
  if (!value.is<double>()) {
    fail(ErrorKind::argument, "expected a tensor or a number, not {}", describe(value));
  }
  return R"({"dtype": "f64", "shape": []})";
}

}  // namespace

struct TextSession::State {
  ir::text::Library library = ops::text_library();
  std::deque<std::string> texts;  ///< The variables' names point into these.
  ir::text::Variables variables;
};

TextSession::TextSession() : state_(std::make_shared<State>()) {}

std::string TextSession::step(std::string_view text) {
  const ir::text::Source source(state_->texts.emplace_back(text), "<traced>");
  return value_as_json(ir::text::evaluate_step(source, state_->library, state_->variables));
}

std::vector<std::string> TextSession::operations() {
  std::vector<std::string> names;
  for (const ir::text::Operation& operation : ops::text_library().operations) {
    if (ir::text::is_name(operation.name) && !operation.name.starts_with("prim_")) {
      names.emplace_back(operation.name);
    }
  }
  return names;
}

}  // namespace kiln::detail
