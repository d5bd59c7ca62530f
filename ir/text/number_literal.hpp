#pragma once

#include "ir/text/lexer.hpp"
#include "ir/text/value.hpp"

namespace kiln::ir::text {

/// The value of a number in Python's syntax, whatever the locale.
Value parse_number(const Token& token, const Source& source);

}  // namespace kiln::ir::text
