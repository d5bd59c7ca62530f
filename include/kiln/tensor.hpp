#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/device.hpp"
#include "kiln/dtype.hpp"
#include "kiln/export.h"

namespace kiln {

namespace runtime {
struct TensorData;
}

/// Sizes, or strides counted in elements.
using Shape = std::vector<std::int64_t>;

/// A strided array on a device. Copies of a Tensor share its memory.
class KILN_API Tensor {
 public:
  /// Dense, row-major and uninitialised. Any stream may use it at once.
  static Tensor empty(const Shape& shape, DType dtype, const Device& device,
                      MemoryKind memory = MemoryKind::device);

  /// A dense copy of host memory, which must hold exactly the tensor's bytes.
  static Tensor from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                           const Device& device);

  /// The caller's device memory, with no copy. It must outlive the work that uses it.
  static Tensor borrow(void* pointer, const Shape& shape, DType dtype, const Device& device);
  /// `owner` is held for as long as the tensor or a view of it lasts.
  static Tensor borrow(void* pointer, const Shape& shape, const Shape& strides, DType dtype,
                       const Device& device, std::shared_ptr<void> owner = nullptr);

  DType dtype() const;
  const Shape& shape() const;
  const Shape& strides() const;
  int rank() const;
  /// The number of elements.
  std::int64_t size() const;
  Device device() const;
  MemoryKind memory() const;

  /// The device address of the element whose indices are all 0.
  void* data() const;

  /// Whether the elements are row-major with no gaps.
  bool is_dense() const;

  /// Whether it was lent through DLPack for reading only. It is then refused as a result.
  bool is_read_only() const;

  /// Another view of the same memory, `offset` elements on. Throws if it would reach outside.
  Tensor as_strided(const Shape& shape, const Shape& strides, std::int64_t offset = 0) const;

  /// The elements in row-major order. Waits for the device's default stream.
  std::vector<std::byte> to_bytes() const;

  /// A dense copy on `device`, made in order on the default streams.
  Tensor to(const Device& device, MemoryKind memory = MemoryKind::device) const;

  /// Overwrites the elements with those of `source`, in order on `stream`. Both are dense and of
  /// one type, on any devices. One that is on another device than the stream's is also in order on
  /// that device's default stream. The host does not wait if both are on the stream's device, which
  /// includes its pinned tensors, or if one is and both are on NVIDIA GPUs.
  void copy_from(const Stream& stream, const Tensor& source) const;

 private:
  friend struct runtime::Access;
  explicit Tensor(std::shared_ptr<const runtime::TensorData> data) : data_(std::move(data)) {}

  std::shared_ptr<const runtime::TensorData> data_;
};

/// The elements as NumPy's `str` shows them: over 1000, only the three at each end of each axis.
/// Waits for the device's default stream.
KILN_API std::string to_string(const Tensor& tensor);
KILN_API std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace kiln
