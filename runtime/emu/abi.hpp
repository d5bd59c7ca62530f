// What the executor and a kernel's library know of each other. This text is also pasted in front of
// every emulated kernel, so it includes nothing.
#pragma once

namespace kiln_emulator {

inline constexpr int kAbiVersion = 1;

struct Index {
  unsigned x;
  unsigned y;
  unsigned z;
};

/// The running thread's view. The executor fills it in.
struct Context {
  Index thread;
  Index block;
  Index block_size;
  Index grid_size;

  /// The first argument of each of the calls below. A call that finds a mistake does not return.
  void* executor;
  /// Comes before an access of `bytes`, `offset` bytes from `buffer`. `extent` is the size of a
  /// shared array, and negative for a pointer to global memory.
  void (*guard)(void* executor, const void* buffer, long long extent, long long offset, int bytes);
  void (*barrier)(void* executor, int line);
  unsigned long long (*shuffle)(void* executor, unsigned long long bits, int lane, int line);
};

/// A library's one export, under the name `kiln_emulator_exports`.
struct Exports {
  int abi_version;
  const char* entry;
  int wave;
  unsigned argument_bytes;  ///< Up to the end of the last parameter.
  void (*run_thread)(const void* arguments);
  Context* context;
  char* shared_begin;
  char* shared_end;
};

}  // namespace kiln_emulator
