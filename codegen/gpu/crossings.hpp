// A reduction's vectors follow its main load. Another access that takes strides along them costs a
// transaction an element, so it is quicker through a temporary, and a copy that transposes.
#pragma once

#include <vector>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen::gpu {

/// The copies that must run on either side of a body.
struct Crossings {
  std::vector<Body> before;
  std::vector<Body> after;
};

/// Turns the stores that cross `axis`, and the loads of small operands that do, to temporaries that
/// are contiguous along it.
Crossings divert_crossings(ProgramBuilder& program, Body& body, const ir::Axis& axis);

}  // namespace kiln::codegen::gpu
