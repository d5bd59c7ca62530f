#pragma once

#include <string>

#include "base/target.hpp"
#include "codegen/kernel/kernel.hpp"

namespace kiln::codegen {

/// LLVM IR, as text, that defines `void NAME(const std::byte* arguments, int32 first, int32 end)`,
/// which runs the blocks from `first` up to `end`.
std::string print_llvm_source(const Kernel& kernel, const Target& target);

}  // namespace kiln::codegen
