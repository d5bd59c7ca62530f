// The C interface of libkiln_llvm. No C++ type and no exception crosses it.
#pragma once

#include <cstddef>

extern "C" {

/// Receives a call's text: its output if the call succeeds, and otherwise what went wrong.
struct KilnLlvmReply {
  void* context;
  void (*write)(void* context, const char* data, std::size_t size);

  void send(const char* data, std::size_t size) const { write(context, data, size); }
};

struct KilnLlvmJob {
  const char* source;  ///< IR text, which names its triple.
  std::size_t source_size;
  const char* passes;
  const char* model;
  const char* features;
  bool assembly;  ///< Rather than an object file.
};

#pragma GCC visibility push(default)

const char* kiln_llvm_identity();

bool kiln_llvm_compile(const KilnLlvmJob* job, KilnLlvmReply reply);

/// Links an object file and finds `symbol` in it. Returns a handle to unload, or null on failure.
void* kiln_llvm_load(const char* object, std::size_t size, const char* symbol, void** address,
                     KilnLlvmReply reply);

void kiln_llvm_unload(void* handle);

#pragma GCC visibility pop
}
