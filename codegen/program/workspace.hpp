// Places a plan's temporaries in one workspace, where those that are never live together share
// room.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "ir/index.hpp"

namespace kiln::codegen {

struct Temporary {
  ir::Index bytes;
  int first_launch = std::numeric_limits<int>::max();
  int last_launch = -1;  ///< Negative if it is never used.
};

struct Workspace {
  std::vector<ir::Index> offsets;  ///< Of each temporary, in bytes.
  ir::Index bytes;
};

Workspace plan_workspace(std::span<const Temporary> temporaries);

}  // namespace kiln::codegen
