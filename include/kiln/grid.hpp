// How many threads a custom kernel runs on.
#pragma once

#include <concepts>
#include <cstdint>

#include "kiln/export.h"

namespace kiln {

/// Blocks or threads along each axis.
struct Dim3 {
  constexpr Dim3(std::int64_t along_x = 1, std::int64_t along_y = 1, std::int64_t along_z = 1)
      : x(along_x), y(along_y), z(along_z) {}

  friend constexpr bool operator==(const Dim3&, const Dim3&) = default;

  std::int64_t x;
  std::int64_t y;
  std::int64_t z;
};

namespace detail {

struct KernelAccess;

/// Throws. It is not constexpr, so a constant shape that reaches it does not compile.
[[noreturn]] KILN_API void invalid_launch_shape(const char* rule, Dim3 given);

}  // namespace detail

/// The shape of a launch. The limits of every GPU are checked when it is made, and those of the
/// kernel and the device before the launch. One with no blocks launches nothing.
class Grid {
 public:
  /// A shape of constants, which does not compile if it is wrong. For variables use `dynamic`.
  consteval Grid(Dim3 blocks, Dim3 threads, std::int64_t shared_bytes = 0)
      : Grid(Kind::exact, blocks, threads, shared_bytes) {}

  /// At least `size` threads along x, in blocks of the size that occupies the device best.
  template <std::integral Integer>
  constexpr Grid(Integer size) : Grid(covering(static_cast<std::int64_t>(size))) {}

  /// A shape that is known only at run time.
  static constexpr Grid dynamic(Dim3 blocks, Dim3 threads, std::int64_t shared_bytes = 0) {
    return {Kind::exact, blocks, threads, shared_bytes};
  }

  /// What a bare size means, with dynamic shared memory for each block.
  static constexpr Grid covering(std::int64_t size, std::int64_t shared_bytes = 0) {
    return {Kind::covering, size, 1, shared_bytes};
  }

  /// For a kernel that strides over `size` items: no more blocks than the device runs at once.
  static constexpr Grid looping(std::int64_t size, std::int64_t shared_bytes = 0) {
    return {Kind::looping, size, 1, shared_bytes};
  }

  /// Of an exact shape, such as Kernel::grid returns.
  constexpr Dim3 blocks() const { return blocks_; }
  constexpr Dim3 threads() const { return threads_; }
  constexpr std::int64_t shared_bytes() const { return shared_bytes_; }

 private:
  friend struct detail::KernelAccess;

  enum class Kind : std::uint8_t { exact, covering, looping };

  constexpr Grid(Kind kind, Dim3 blocks, Dim3 threads, std::int64_t shared_bytes)
      : kind_(kind), blocks_(blocks), threads_(threads), shared_bytes_(shared_bytes) {
    if (blocks.x < 0 || blocks.y < 0 || blocks.z < 0) {
      detail::invalid_launch_shape("the size of a grid must not be negative", blocks);
    }
    if (kind == Kind::exact && (blocks.x > 0x7fff'ffff || blocks.y > 65535 || blocks.z > 65535)) {
      detail::invalid_launch_shape("a grid has at most 2147483647 x 65535 x 65535 blocks", blocks);
    }
    if (threads.x < 1 || threads.y < 1 || threads.z < 1 || threads.x > 1024 || threads.y > 1024 ||
        threads.z > 64 || threads.x * threads.y * threads.z > 1024) {
      detail::invalid_launch_shape("a block has 1 to 1024 threads, and at most 64 along z",
                                   threads);
    }
    if (shared_bytes < 0 || shared_bytes > 1024 * 1024) {
      detail::invalid_launch_shape("a block has 0 to 1048576 bytes of shared memory", shared_bytes);
    }
  }

  Kind kind_;
  Dim3 blocks_;  ///< Unless the shape is exact, `x` is the size.
  Dim3 threads_;
  std::int64_t shared_bytes_;
};

}  // namespace kiln
