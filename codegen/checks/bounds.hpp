// Bounds checks, added to a finished kernel. They trust nothing that its schedule has proved.
#pragma once

#include <string>
#include <vector>

#include "codegen/program/program_builder.hpp"

namespace kiln::codegen {

/// The offsets at which a buffer has elements.
struct Reach {
  ir::Index first;
  ir::Index size;
  std::string name;  ///< "argument 0".
};

/// That of `tensor`, when it is read as elements of `dtype`.
Reach reach_of(const Tensor& tensor, DType dtype);

/// `kernel` with what the program's checks ask of it, if anything. New parameters join `bindings`.
Kernel with_checks(ProgramBuilder& program, Kernel kernel, std::vector<Binding>& bindings);

}  // namespace kiln::codegen
