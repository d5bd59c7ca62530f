#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/scalar.hpp"

namespace kiln::ir {

using Sizes = std::vector<std::int64_t>;

/// A dense, row-major array in host memory.
struct HostArray {
  DType dtype = f32;
  Sizes shape;
  std::vector<std::byte> bytes;

  static HostArray zeros(DType dtype, Sizes shape);

  /// Rank 0.
  static HostArray of(Scalar value);

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t size() const;
  Scalar get(std::int64_t offset) const;

  /// Casts `value` to the array's dtype.
  void set(std::int64_t offset, Scalar value);

  /// Reads the elements from `first` on as numbers. An array of rank 0 repeats its one element.
  /// `Number` is float or double for an array of floats, and else int64_t or uint64_t.
  template <class Number>
  void load(std::int64_t first, std::span<Number> numbers) const;

  /// Writes the elements from `first` on, rounding or wrapping as a cast does.
  template <class Number>
  void store(std::int64_t first, std::span<const Number> numbers);
};

/// The strides of a dense, row-major array.
Sizes dense_strides(const Sizes& shape);

}  // namespace kiln::ir
