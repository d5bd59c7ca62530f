#include "runtime/io/array.hpp"

#include <cmath>
#include <span>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/elements.hpp"
#include "base/shape.hpp"

namespace kiln::io {
namespace {

Scalar element(const Array& array, std::int64_t index) {
  return load_element(array.dtype, array.bytes.data(), index);
}

/// Whether `array` could be `dtype` as a program without that dtype would save it.
bool is_widened(const Array& array, DType dtype) {
  if (dtype == i4) {
    return is_signed_integer(array.dtype);
  }
  return numpy_dtype(dtype) != dtype && is_float(array.dtype) &&
         dtype_bits(array.dtype) > dtype_bits(dtype);
}

Array narrow_exactly(const Array& array, DType dtype, std::string_view source) {
  Array result = cast(array, dtype);
  const std::int64_t count = element_count(array.shape);
  for (std::int64_t i = 0; i < count; ++i) {
    const double before = element(array, i).to_double();
    const double after = element(result, i).to_double();
    if (before != after && !(std::isnan(before) && std::isnan(after))) {
      fail(ErrorKind::dtype,
           "{0}: expected {1}, but it holds {2}, and element {3}, {4}, is not exact in {1}; round "
           "the data first, or declare {5} and cast it in the program",
           source, dtype_name(dtype), type_text(array.dtype, array.shape), i, before,
           dtype_name(array.dtype));
    }
  }
  return result;
}

}  // namespace

Array Array::of(const Tensor& tensor) {
  const std::vector<std::byte> bytes = tensor.to_bytes();
  return {.dtype = tensor.dtype(),
          .shape = tensor.shape(),
          .bytes = std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size())};
}

Tensor Array::to_tensor(const Device& device) && {
  if (dtype == boolean) {
    for (char& byte : bytes) {
      byte = byte != 0 ? 1 : 0;
    }
  }
  return Tensor::from_bytes(std::as_bytes(std::span(bytes)), shape, dtype, device);
}

DType numpy_dtype(DType dtype) {
  if (dtype == i4) {
    return i8;
  }
  return is_small_float(dtype) && dtype != f16 ? f32 : dtype;
}

Array cast(const Array& array, DType dtype) {
  const std::int64_t count = element_count(array.shape);
  Array result = {.dtype = dtype, .shape = array.shape};
  result.bytes.resize(storage_bytes(dtype, count));
  for (std::int64_t i = 0; i < count; ++i) {
    store_element(element(array, i).cast(dtype), result.bytes.data(), i);
  }
  return result;
}

Array conform(Array array, DType dtype, std::string_view source) {
  if (array.dtype == dtype) {
    return array;
  }
  if (dtype == i4 && array.dtype == u8 && !array.shape.empty()) {
    array.dtype = i4;
    array.shape.back() = checked_multiply(array.shape.back(), 2);
    return array;
  }
  if (!is_widened(array, dtype)) {
    fail(ErrorKind::dtype, "{}: expected {}, but it holds {}", source, dtype_name(dtype),
         type_text(array.dtype, array.shape));
  }
  return narrow_exactly(array, dtype, source);
}

}  // namespace kiln::io
