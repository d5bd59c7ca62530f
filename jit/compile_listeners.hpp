#pragma once

#include "kiln/precompile.hpp"

namespace kiln::detail {

/// Tells each CompileListener.
void announce(const CompileEvent& event);

}  // namespace kiln::detail
