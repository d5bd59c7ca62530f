// All that Kiln uses of hipRTC and of comgr, the compiler behind it, declared here so that building
// needs no ROCm. tests/amd/headers_test.cpp holds every declaration against the real headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace kiln::detail::hiprtc {

// NOLINTBEGIN(performance-enum-size): these cross the libraries' interfaces as 32-bit values.
enum class Result : std::uint32_t { success = 0 };
enum class ComgrStatus : std::uint32_t { success = 0 };
// NOLINTEND(performance-enum-size)

struct Program;

struct Disassembler {
  std::uint64_t handle = 0;
};

using ReadMemory = std::uint64_t (*)(std::uint64_t from, char* to, std::uint64_t size, void* data);
using PrintInstruction = void (*)(const char* text, void* data);
using PrintBranchTarget = void (*)(std::uint64_t address, void* data);

// clang-format off
/// X(name, type) for each entry point.
#define KILN_HIPRTC_FUNCTIONS(X)                                                                   \
  X(hiprtcGetErrorString, const char*(Result))                                                     \
  X(hiprtcCreateProgram,                                                                           \
    Result(Program**, const char*, const char*, int, const char**, const char**))                  \
  X(hiprtcDestroyProgram, Result(Program**))                                                       \
  X(hiprtcCompileProgram, Result(Program*, int, const char**))                                     \
  X(hiprtcAddNameExpression, Result(Program*, const char*))                                        \
  X(hiprtcGetLoweredName, Result(Program*, const char*, const char**))                             \
  X(hiprtcGetProgramLogSize, Result(Program*, std::size_t*))                                       \
  X(hiprtcGetProgramLog, Result(Program*, char*))                                                  \
  X(hiprtcGetCodeSize, Result(Program*, std::size_t*))                                             \
  X(hiprtcGetCode, Result(Program*, char*))

#define KILN_COMGR_FUNCTIONS(X)                                                                    \
  X(amd_comgr_get_isa_count, ComgrStatus(std::size_t*))                                            \
  X(amd_comgr_get_isa_name, ComgrStatus(std::size_t, const char**))                                \
  X(amd_comgr_create_disassembly_info,                                                             \
    ComgrStatus(const char*, ReadMemory, PrintInstruction, PrintBranchTarget, Disassembler*))      \
  X(amd_comgr_destroy_disassembly_info, ComgrStatus(Disassembler))                                 \
  X(amd_comgr_disassemble_instruction,                                                             \
    ComgrStatus(Disassembler, std::uint64_t, void*, std::uint64_t*))
// clang-format on

struct Api {
#define KILN_DECLARE(name, type) std::add_pointer_t<type> name = nullptr;
  KILN_HIPRTC_FUNCTIONS(KILN_DECLARE)
  KILN_COMGR_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

}  // namespace kiln::detail::hiprtc
