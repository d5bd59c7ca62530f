#include "ir/text/collections.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "ir/text/limits.hpp"
#include "ir/text/operation.hpp"

namespace kiln::ir::text {
namespace {

Value slice_of(const Sequence& whole, const Argument& index, const std::vector<Value>& bounds) {
  const std::int64_t size = std::ssize(whole.items());
  const std::int64_t given_step = index.part(bounds[2]).maybe(&Argument::integer).value_or(1);
  if (given_step == 0) {
    fail(ErrorKind::argument, "the step of a slice can't be 0");
  }
  const std::int64_t step = std::clamp(given_step, -size - 1, size + 1);
  const std::int64_t lowest = step > 0 ? 0 : -1;
  const std::int64_t highest = size + lowest;
  const auto bound = [&](const Value& given, std::int64_t otherwise) {
    const std::optional<std::int64_t> value = index.part(given).maybe(&Argument::integer);
    return value ? std::clamp(*value < 0 ? *value + size : *value, lowest, highest) : otherwise;
  };
  const std::int64_t stop = bound(bounds[1], step > 0 ? highest : lowest);
  std::vector<Value> items;
  for (std::int64_t i = bound(bounds[0], step > 0 ? lowest : highest);
       step > 0 ? i < stop : i > stop; i += step) {
    items.push_back(whole.items()[i]);
  }
  return Sequence(whole.kind(), std::move(items));
}

Value item_of(const Sequence& whole, const Argument& index) {
  const std::int64_t size = std::ssize(whole.items());
  const std::int64_t position = index.integer();
  if (position < -size || position >= size) {
    fail(ErrorKind::shape, "index {} is out of range for {}", position, describe(whole));
  }
  return whole.items()[position < 0 ? position + size : position];
}

Value joined(const std::vector<const Sequence*>& parts, Sequence::Kind kind) {
  std::vector<Value> items;
  for (const Sequence* part : parts) {
    items.insert(items.end(), part->items().begin(), part->items().end());
    if (std::ssize(items) > kMaxItems) {
      fail(ErrorKind::argument, "the result has over {} items", kMaxItems);
    }
  }
  return Sequence(kind, std::move(items));
}

}  // namespace

std::optional<Value> subscript_of(const Value& whole, const Value& index) {
  if (const auto* type = whole.as<Type>(); type != nullptr && type->shape.empty()) {
    const Indices shape = Argument(dtype_name(type->dtype), "a size", index).each(&Argument::index);
    if (std::ssize(shape) > kMaxRank) {
      fail(ErrorKind::shape, "rank {} is over the limit of {}", shape.size(), kMaxRank);
    }
    return Type{type->dtype, shape};
  }
  const Sequence* collection = whole.as_collection();
  if (collection == nullptr) {
    return std::nullopt;
  }
  const Argument position("[]", "the index of a tuple or list", index);
  if (index.is<Sequence>() && index.as_collection() == nullptr) {
    return slice_of(*collection, position, index.as<Sequence>()->items());
  }
  return item_of(*collection, position);
}

std::optional<Value> combine_collections(std::string_view operation, const Value& a,
                                         const Value& b) {
  const Sequence* left = a.as_collection();
  const Sequence* right = b.as_collection();
  if (operation == "add" && left != nullptr && right != nullptr) {
    return joined({left, right}, left->kind());
  }
  const Sequence* repeated = left != nullptr ? left : right;
  const Value& count = left != nullptr ? b : a;
  if (operation == "multiply" && repeated != nullptr && count.is<Index>()) {
    const std::int64_t times = Argument("*", "the count of a repeat", count).integer();
    return joined(std::vector(std::clamp<std::int64_t>(times, 0, kMaxItems + 1), repeated),
                  repeated->kind());
  }
  return std::nullopt;
}

}  // namespace kiln::ir::text
