#pragma once

#include <llvm-c/ErrorHandling.h>

#include <cstring>
#include <mutex>
#include <stdexcept>

#include "runtime/cpu/llvm/interface.hpp"

namespace kiln::llvm_part {

/// What LLVM would have ended the process for. It unwinds through LLVM's frames without running
/// their destructors, so the objects that they were working on must be abandoned, not freed.
struct FatalError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void throw_on_fatal_errors() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInstallFatalErrorHandler([](const char* reason) { throw FatalError(reason); });
  });
}

/// Runs `work`. If it fails, sends the reason and returns false.
template <class Work>
bool guarded(KilnLlvmReply reply, const Work& work) {
  try {
    throw_on_fatal_errors();
    work();
    return true;
  } catch (const std::exception& error) {
    reply.send(error.what(), std::strlen(error.what()));
    return false;
  }
}

}  // namespace kiln::llvm_part
