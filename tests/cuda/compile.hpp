#pragma once

#include <doctest/doctest.h>

#include <string>

#include "jit/compilers/compiler.hpp"
#include "kiln/error.hpp"

namespace kiln::test {

/// If NVRTC is not installed, says that the test is skipped.
inline bool have_nvrtc() {
  try {
    detail::nvrtc_compiler();
    return true;
  } catch (const Error& error) {
    MESSAGE("skipped: ", std::string(error.what()));
    return false;
  }
}

inline runtime::Binary compile(const std::string& source, const std::string& target,
                               bool fast_math = false) {
  return detail::nvrtc_compiler().compile({parse_target(target), source, "kernel", fast_math});
}

}  // namespace kiln::test
