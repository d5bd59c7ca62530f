// All that Kiln uses of NVRTC, so that building needs no CUDA toolkit. A test holds these
// declarations against the real nvrtc.h.
#pragma once

#include <cstddef>
#include <type_traits>

namespace kiln::nvrtc {

// NOLINTNEXTLINE(performance-enum-size): the width is the library's.
enum class Result : int { success = 0 };

using Program = struct OpaqueProgram*;

/// X(symbol, its type) for each entry point.
#define KILN_NVRTC_ENTRY_POINTS(X)                                                           \
  X(nvrtcVersion, Result(int*, int*))                                                        \
  X(nvrtcGetErrorString, const char*(Result))                                                \
  X(nvrtcGetNumSupportedArchs, Result(int*))                                                 \
  X(nvrtcGetSupportedArchs, Result(int*))                                                    \
  X(nvrtcCreateProgram,                                                                      \
    Result(Program*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, Result(Program*))                                                   \
  X(nvrtcCompileProgram, Result(Program, int, const char* const*))                           \
  X(nvrtcAddNameExpression, Result(Program, const char*))                                    \
  X(nvrtcGetLoweredName, Result(Program, const char*, const char**))                         \
  X(nvrtcGetProgramLogSize, Result(Program, std::size_t*))                                   \
  X(nvrtcGetProgramLog, Result(Program, char*))                                              \
  X(nvrtcGetPTXSize, Result(Program, std::size_t*))                                          \
  X(nvrtcGetPTX, Result(Program, char*))                                                     \
  X(nvrtcGetCUBINSize, Result(Program, std::size_t*))                                        \
  X(nvrtcGetCUBIN, Result(Program, char*))

struct Api {
#define KILN_DECLARE(symbol, type) std::add_pointer_t<type> symbol = nullptr;
  KILN_NVRTC_ENTRY_POINTS(KILN_DECLARE)
#undef KILN_DECLARE
};

}  // namespace kiln::nvrtc
