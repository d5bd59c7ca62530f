#pragma once

#include <string_view>

#include "base/error.hpp"
#include "base/target.hpp"

namespace kiln::codegen::gpu {

/// What CUDA and HIP spell differently in a kernel's own text. Instructions that only one vendor
/// has are behind the prelude's wrappers.
struct Dialect {
  std::string_view name;
  /// Formats of a value and a lane, or of a value and the bits in which the lanes differ.
  std::string_view shuffle;
  std::string_view shuffle_xor;
  /// The second launch bound counts blocks if this is 0, and otherwise the waves on each of this
  /// many SIMD units.
  int simd_units;
};

inline constexpr Dialect kCuda = {.name = "CUDA",
                                  .shuffle = "__shfl_sync(~0u, {}, {})",
                                  .shuffle_xor = "__shfl_xor_sync(~0u, {}, {})",
                                  .simd_units = 0};

inline constexpr Dialect kHip = {.name = "HIP",
                                 .shuffle = "__shfl({}, {})",
                                 .shuffle_xor = "__shfl_xor({}, {})",
                                 .simd_units = 4};

inline const Dialect& dialect_of(const Target& target) {
  switch (target.backend) {
    case Backend::cuda:
      return kCuda;
    case Backend::hip:
      return kHip;
    case Backend::cpu:
      break;
  }
  internal_error("the CPU has no dialect of GPU source");
}

}  // namespace kiln::codegen::gpu
