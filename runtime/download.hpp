// Reading a strided tensor back to the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/access.hpp"

namespace kiln::runtime {

/// The byte that holds element `offset`, counted from that of element 0. Throws on overflow.
std::int64_t byte_of(std::int64_t offset, DType dtype);

/// The bytes from a view's lowest element to just past its highest.
struct Reach {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// For a view that has elements and starts at element `offset`. Throws on overflow.
Reach reach_of(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides,
               DType dtype, std::int64_t offset = 0);

/// The elements in row-major order, once the default stream has finished.
std::vector<std::byte> download(const TensorData& tensor);

}  // namespace kiln::runtime
