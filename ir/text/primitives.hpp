#pragma once

#include <vector>

#include "ir/text/operation.hpp"

namespace kiln::ir::text {

/// The `prim_` functions, which are all that the printer writes. Each takes the type of its result,
/// then its operands, then its attributes by keyword; it builds one node and verifies it.
std::vector<Operation> primitive_operations();

}  // namespace kiln::ir::text
