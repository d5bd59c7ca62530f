#include "jit/compilers/compiler.hpp"

namespace kiln::detail {

Compiler& compiler_for(const Target& target) {
  if (target.emulated) {
    return emulator_compiler();
  }
  if (!target.is_gpu()) {
    return llvm_compiler();
  }
  return target.backend == Backend::cuda ? nvrtc_compiler() : hiprtc_compiler();
}

}  // namespace kiln::detail
