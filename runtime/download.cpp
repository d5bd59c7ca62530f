#include "runtime/download.hpp"

#include <cstring>
#include <new>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "runtime/host_device.hpp"

namespace kiln::runtime {
namespace {

/// A box of a tensor's indices.
struct Box {
  Shape shape;
  std::int64_t from = 0;  ///< The offset of its first element in the tensor,
  std::int64_t to = 0;    ///< and in the dense copy.
};

/// Makes the dense copy of a strided tensor.
class Gatherer {
 public:
  Gatherer(const TensorData& tensor, std::byte* dense)
      : tensor_(tensor),
        dense_(dense),
        dense_strides_(tensor.shape.size(), 1),
        element_bytes_(dtype_bytes(tensor.dtype)) {
    for (std::size_t axis = tensor.shape.size(); axis-- > 1;) {
      dense_strides_[axis - 1] = dense_strides_[axis] * tensor.shape[axis];
    }
  }

  /// `window` holds the tensor's memory from byte `window_begin` on.
  void gather(const Box& box, const std::byte* window, std::int64_t window_begin) {
    window_ = window;
    window_begin_ = window_begin;
    walk(box.shape, 0, box.from, box.to);
  }

  /// Halves the box until it is compact enough to be worth fetching with its gaps.
  void fetch_and_gather(const Box& box, Stream& stream) {
    const Reach reach = reach_of(box.shape, tensor_.strides, tensor_.dtype, box.from);
    const auto bytes = static_cast<std::uint64_t>(reach.end) - reach.begin;
    if (is_compact(box, bytes)) {
      staging_.resize(bytes);
      stream.copy_to_host(staging_.data(), static_cast<std::byte*>(tensor_.address) + reach.begin,
                          bytes);
      gather(box, staging_.data(), reach.begin);
      return;
    }
    const std::size_t axis = coarsest_axis(box);
    const std::int64_t half = box.shape[axis] / 2;
    Box part = box;
    part.shape[axis] = half;
    fetch_and_gather(part, stream);
    part.shape[axis] = box.shape[axis] - half;
    part.from += half * tensor_.strides[axis];
    part.to += half * dense_strides_[axis];
    fetch_and_gather(part, stream);
  }

 private:
  bool is_compact(const Box& box, std::uint64_t bytes) const {
    // Moving this much takes about as long as starting a copy.
    constexpr std::uint64_t kFreeBytes = 65536;
    constexpr std::uint64_t kBytesPerWantedByte = 8;
    constexpr std::uint64_t kMaxStagingBytes = std::uint64_t{64} << 20;
    std::uint64_t wanted = element_bytes_;
    for (const std::int64_t size : box.shape) {
      wanted *= size;
    }
    return bytes <= kMaxStagingBytes && bytes <= kFreeBytes + kBytesPerWantedByte * wanted;
  }

  /// Of the axes that can be split, the one with the longest stride.
  std::size_t coarsest_axis(const Box& box) const {
    std::size_t coarsest = 0;
    std::int64_t longest = -1;
    for (std::size_t axis = 0; axis < box.shape.size(); ++axis) {
      if (box.shape[axis] > 1 && std::abs(tensor_.strides[axis]) > longest) {
        coarsest = axis;
        longest = std::abs(tensor_.strides[axis]);
      }
    }
    return coarsest;
  }

  void walk(const Shape& shape, std::size_t axis, std::int64_t from, std::int64_t to) {
    if (axis == shape.size()) {
      copy_element(from, to);
      return;
    }
    for (std::int64_t index = 0; index < shape[axis]; ++index) {
      walk(shape, axis + 1, from + index * tensor_.strides[axis],
           to + index * dense_strides_[axis]);
    }
  }

  void copy_element(std::int64_t from, std::int64_t to) {
    if (tensor_.dtype == i4) {
      const std::byte pair = window_[floor_div(from, 2) - window_begin_];
      dense_[to / 2] |= ((pair >> (4 * floor_mod(from, 2))) & std::byte{0xf}) << (4 * (to % 2));
      return;
    }
    std::memcpy(dense_ + to * element_bytes_, window_ + (from * element_bytes_ - window_begin_),
                element_bytes_);
  }

  const TensorData& tensor_;
  std::byte* dense_;
  Shape dense_strides_;
  std::int64_t element_bytes_;
  std::vector<std::byte> staging_;
  const std::byte* window_ = nullptr;
  std::int64_t window_begin_ = 0;
};

std::vector<std::byte> zeroed_bytes(std::int64_t count) {
  try {
    return std::vector<std::byte>(count);
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::out_of_memory, "the host has no room for a tensor of {} bytes", count);
  }
}

}  // namespace

std::int64_t byte_of(std::int64_t offset, DType dtype) {
  return dtype == i4 ? floor_div(offset, 2) : checked_multiply(offset, dtype_bytes(dtype));
}

Reach reach_of(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides,
               DType dtype, std::int64_t offset) {
  std::int64_t lowest = offset;
  std::int64_t highest = offset;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t extent = checked_multiply(shape[axis] - 1, strides[axis]);
    std::int64_t& bound = extent < 0 ? lowest : highest;
    bound = checked_add(bound, extent);
  }
  return {byte_of(lowest, dtype), checked_add(byte_of(highest, dtype), dtype_bytes(dtype))};
}

std::vector<std::byte> download(const TensorData& tensor) {
  Stream& stream = *tensor.device->default_stream();
  stream.synchronize();
  std::vector<std::byte> dense = zeroed_bytes(storage_bytes(tensor.dtype, tensor.size));
  if (dense.empty()) {
    return dense;
  }
  if (tensor.layout.dense) {
    stream.copy_to_host(dense.data(), tensor.address, dense.size());
    if (tensor.dtype == i4 && tensor.size % 2 != 0) {
      dense.back() &= std::byte{0xf};
    }
  } else if (dynamic_cast<const HostDevice*>(tensor.device) != nullptr) {
    Gatherer(tensor, dense.data())
        .gather({tensor.shape}, static_cast<std::byte*>(tensor.address), 0);
  } else {
    Gatherer(tensor, dense.data()).fetch_and_gather({tensor.shape}, stream);
  }
  return dense;
}

}  // namespace kiln::runtime
