#pragma once

#include <string>
#include <string_view>

#include "jit/custom/source.hpp"

namespace kiln::custom {

/// What the compiler calls the lines that Kiln writes from the user's options.
inline constexpr std::string_view kDefinesLabel = "<defines>";
inline constexpr std::string_view kNameLabel = "<kernel name>";

/// A compiler's `message`, led by its first error as `file:line:column: what is wrong` with the
/// line shown. Files have their real paths.
std::string explain_failure(std::string_view message, const Source& source);

}  // namespace kiln::custom
