// The operations as program text calls them. docs/language.md lists the same.
#pragma once

#include <vector>

#include "ir/text/operation.hpp"

namespace kiln::ops {

using Bindings = std::vector<ir::text::Operation>;

Bindings elementwise_bindings();
Bindings array_bindings();
Bindings attention_bindings();
Bindings network_bindings();
Bindings product_bindings();

}  // namespace kiln::ops
