// What program text can do with tuples, lists and types, which needs no table of operations.
#pragma once

#include <optional>
#include <string_view>

#include "ir/text/value.hpp"

namespace kiln::ir::text {

/// `whole[index]`, if `whole` is a tuple, a list or a dtype.
std::optional<Value> subscript_of(const Value& whole, const Value& index);

/// `(a, b) + (c,)` and `(a,) * 3`, if the operation is one of those.
std::optional<Value> combine_collections(std::string_view operation, const Value& a,
                                         const Value& b);

}  // namespace kiln::ir::text
