// What the executor and a kernel's library know of each other. This text is also pasted in front of
// every emulated kernel, so it includes nothing.
#pragma once

namespace kiln_emulator {

inline constexpr int kAbiVersion = 2;
inline constexpr int kMaxSharedBytes = 227 * 1024;
inline constexpr int kBallot = -1;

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

  // For users' kernels.
  /// Like `guard` for global memory, but for a type of any size.
  void (*guard_element)(void* executor, const void* base, long long offset, int bytes);
  /// A shuffle among the lanes in `members` that have not returned, or if that is 0 among those
  /// that come to this line. For a `lane` of kBallot, it gives a bit for each whose `bits` are not
  /// 0.
  unsigned long long (*gather)(void* executor, unsigned long long bits, int lane,
                               unsigned long long members, int line);
  void (*fail_assertion)(void* executor, const char* condition, const char* file, int line);
};

struct Variable {
  const char* name;
  void* address;
  unsigned long bytes;
};

struct UserExports {
  /// The start of the calling thread's copy of the library's thread-local block.
  char* (*shared_memory)();
  char* dynamic_shared_memory;
  /// Null if the kernel has no launch bounds. While it points to a pointer that is set, a thread
  /// only stores the bound there.
  int** asked_for_bound;
  const Variable* variables;  ///< Up to one with no name.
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
  const UserExports* user;  ///< Null for a generated kernel.
};

}  // namespace kiln_emulator
