#pragma once

#include <doctest/doctest.h>

#include <cstring>
#include <numeric>
#include <vector>

#include "kiln/kiln.hpp"
#include "tests/support/device.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {

using Integers = std::vector<std::int32_t>;

/// `first`, `first + 1` and so on.
inline Integers counting_from(std::int32_t first, std::int64_t count) {
  Integers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// Any stream may use it at once.
inline Tensor upload_integers(const Integers& values, const Device& device = device_under_test()) {
  Tensor tensor =
      Tensor::from_bytes(std::as_bytes(std::span(values)), {std::ssize(values)}, i32, device);
  device.default_stream().synchronize();
  return tensor;
}

inline Integers integers_of(const Tensor& tensor, const Stream& stream) {
  stream.synchronize();
  const std::vector<std::byte> bytes = tensor.to_bytes();
  Integers values(tensor.size());
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

/// `x + by`, the long way: enough kernels for a graph, with temporaries between them.
inline Function long_sum() {
  return Function::parse("def f(x: i32[N], by: i32): return (x + x + x + by) - x - x", "",
                         {.fuse = false});
}

}  // namespace kiln::test
