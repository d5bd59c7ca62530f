// A convolution's kernel reads and writes fastest with the channels last in memory. So that is how
// the temporaries around one lie, whatever the order of their axes in the program.
#pragma once

#include <unordered_map>

#include "ir/fusion/fusion.hpp"

namespace kiln::codegen {

/// The strides of each stored value that is better not row-major. They leave no gaps.
std::unordered_map<const ir::Node*, ir::Indices> channels_last_strides(const ir::Fusion& fusion);

}  // namespace kiln::codegen
