// The rules of graph.hpp that are inequalities between sizes.
#pragma once

#include <string>
#include <vector>

#include "ir/verify.hpp"

namespace kiln::ir {

/// What `node` needs of its sizes and the index algebra can't prove. Its ranks must be right.
std::vector<Requirement> unproven_conditions(const Node& node);

/// "add(f32[N], f32) -> f32[N]", for errors.
std::string describe(const Node& node);

}  // namespace kiln::ir
