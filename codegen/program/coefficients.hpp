#pragma once

#include <vector>

#include "ir/index.hpp"

namespace kiln::codegen {

/// A uniform coefficient times atoms that only a kernel knows, of which there may be none.
struct ScaledProduct {
  ir::Index coefficient;
  std::vector<ir::AtomPtr> factors;
};

/// `index` as a sum with one part for each distinct product. The part with no factors comes last.
std::vector<ScaledProduct> by_variables(const ir::Index& index);

}  // namespace kiln::codegen
