#pragma once

#include "ir/text/syntax.hpp"

namespace kiln::ir::text {

/// Checks the syntax and the limits on it. The module borrows the source's text.
Module parse(const Source& source);

}  // namespace kiln::ir::text
