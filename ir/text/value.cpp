#include "ir/text/value.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "ir/text/limits.hpp"

namespace kiln::ir::text {
namespace {

struct Describe {
  std::string operator()(None /*unused*/) const { return "None"; }
  std::string operator()(Ellipsis /*unused*/) const { return "..."; }
  std::string operator()(bool flag) const { return flag ? "True" : "False"; }
  std::string operator()(const Index& index) const { return index.to_string(); }
  std::string operator()(double real) const { return fmt::format("the float {}", real); }
  std::string operator()(std::string_view text) const {
    return fmt::format("the string '{:.40}'", text);
  }
  std::string operator()(const Array& array) const { return "a value of " + type_of(*array.node); }
  std::string operator()(const Type& type) const { return "the type " + to_string(type); }
  std::string operator()(const FunctionName& function) const {
    return fmt::format("the function {}", function.name);
  }

  std::string operator()(const Sequence& sequence) const {
    if (sequence.kind() == Sequence::Kind::slice) {
      return "a slice";
    }
    return fmt::format("a {} of {}", sequence.kind() == Sequence::Kind::list ? "list" : "tuple",
                       sequence.items().size());
  }
};

}  // namespace

Sequence::Sequence(Kind kind, std::vector<Value> items)
    : kind_(kind), total_items_(std::ssize(items)) {
  for (const Value& item : items) {
    if (const auto* inner = item.as<Sequence>()) {
      depth_ = std::max(depth_, inner->depth_ + 1);
      total_items_ += inner->total_items_;
    }
  }
  if (depth_ > kMaxNesting) {
    fail(ErrorKind::argument, "the nesting is over the limit of {}", kMaxNesting);
  }
  if (total_items_ > kMaxGraphNodes) {
    fail(ErrorKind::argument, "a tuple or list holds more than {} values", kMaxGraphNodes);
  }
  items_ = std::make_shared<const std::vector<Value>>(std::move(items));
}

const Sequence* Value::as_collection() const {
  const auto* sequence = as<Sequence>();
  return sequence != nullptr && sequence->kind() != Sequence::Kind::slice ? sequence : nullptr;
}

Value tuple_of(std::vector<Value> items) {
  return Sequence(Sequence::Kind::tuple, std::move(items));
}

std::string to_string(const Type& type) {
  return std::string(dtype_name(type.dtype)) +
         (type.shape.empty() ? "" : ir::to_string(type.shape));
}

std::string describe(const Value& value) {
  return std::visit(Describe{}, static_cast<const Value::variant&>(value));
}

}  // namespace kiln::ir::text
