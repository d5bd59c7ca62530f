#pragma once

#include "jit/compilers/compiler.hpp"

namespace kiln::detail {

/// Writes a binary with its source into KILN_DUMP_DIR, if that is set. A failure is a warning.
void dump(const runtime::Binary& binary, const CompileJob& job);

}  // namespace kiln::detail
