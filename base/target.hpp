#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

enum class Backend : std::uint8_t { cpu, cuda, hip };

/// What code is generated for. It follows from a name alone, so no device is needed.
struct Target {
  Backend backend = Backend::cpu;
  std::string name;       ///< "sm_90a", "gfx942", "cpu" or "cpu:x86-64-v3".
  bool emulated = false;  ///< The GPU source is compiled for the host's emulator instead.

  int generation = 0;     ///< 90 for sm_90a; 9 for gfx942 and 11 for gfx1100.
  int wave = 1;           ///< Threads in a warp or wavefront.
  int vector_bytes = 16;  ///< The widest access of a GPU thread, or the CPU's SIMD width.
  int processors = 1;     ///< Multiprocessors in a typical card; only steers the splitting of work.
  int max_cluster = 1;    ///< Blocks that can reach each other's shared memory.
  int shared_bytes = 0;   ///< Static shared memory that a block may use.
  int argument_bytes = 4096;

  std::string cpu_model;     ///< LLVM's name for the processor.
  std::string cpu_features;  ///< LLVM's feature list, such as "+avx2,+fma".

  bool is_gpu() const { return backend != Backend::cpu; }

  /// What a GPU's block may have of shared memory, static and dynamic together.
  int most_shared_bytes() const;

  /// `name`, after "emu:" if it is emulated.
  std::string full_name() const;

  /// Every field, as text for a cache key.
  std::string identity() const;
};

/// For a GPU that reports `generation` as its compute capability, even if it is too new to be
/// named.
Target nvidia_target(int generation);

/// Throws, listing the known names, if `name` is not one.
Target parse_target(std::string_view name);

/// The GPU target `name` as the emulator runs it, which is without clusters.
Target emulated_target(std::string_view name);

/// The target whose `full_name` this is.
Target parse_full_target(std::string_view name);

/// What users' C++ is compiled for, to run on the CPU device.
const Target& emulator_for_cpu();

}  // namespace kiln
