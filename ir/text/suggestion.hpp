#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kiln::ir::text {

/// "; did you mean 'softmax'?" if one of `known` is close to `name`, or else nothing.
std::string suggestion(std::string_view name, std::span<const std::string_view> known);

}  // namespace kiln::ir::text
