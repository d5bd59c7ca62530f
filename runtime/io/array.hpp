// Tensors on their way to and from a file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/tensor.hpp"

namespace kiln::io {

/// Dense, row-major and little-endian, in host memory.
struct Array {
  DType dtype = f32;
  Shape shape;
  std::string bytes;

  static Array of(const Tensor& tensor);

  /// Any non-zero byte of a bool array becomes 1.
  Tensor to_tensor(const Device& device) &&;
};

/// The narrowest dtype of NumPy's own that is used to hold `dtype`.
DType numpy_dtype(DType dtype);

/// Casts each element.
Array cast(const Array& array, DType dtype);

/// `array` as `dtype`, or an error that starts with `source`. Only a dtype that NumPy lacks is made
/// from another, and only without loss; u8 is taken as pairs of i4 along the last axis.
Array conform(Array array, DType dtype, std::string_view source);

}  // namespace kiln::io
