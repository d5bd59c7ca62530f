// The device's end of the checked mode, which generated and custom kernels share.
#pragma once

#include <string>
#include <string_view>

#include "codegen/kernel/kernel.hpp"
#include "kiln/checks.hpp"

namespace kiln::codegen {

/// Any bytes as a C++ string literal.
std::string string_literal(std::string_view text);

/// An expression for the line of `lines` whose number is the expression `which`.
std::string line_chosen_by(std::string_view which, std::string_view lines);

/// Defines KILN_ASSERT, KILN_PRINTF and Checked, for a kernel whose faults call it `label`.
std::string user_checks_source(const Checks& checks, std::string_view label);

/// What must come before a generated kernel for its checks, and the users' functions that it calls.
std::string checks_and_functions(const Kernel& kernel);

}  // namespace kiln::codegen
