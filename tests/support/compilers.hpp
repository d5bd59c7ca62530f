#pragma once

#include "base/error.hpp"
#include "jit/compilers/compiler.hpp"

namespace kiln::test {

/// Whether the compiler for `target` is installed. If not, it says that a test is skipped.
inline bool has_compiler(const Target& target) {
  try {
    detail::compiler_for(target).identity();
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unavailable) {
      throw;
    }
    fmt::print("skipped {}: {}\n", target.name, error.what());
    return false;
  }
}

}  // namespace kiln::test
