// The way between the public handles and what they stand for.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "base/layout.hpp"
#include "kiln/device.hpp"
#include "kiln/tensor.hpp"
#include "runtime/device.hpp"

namespace kiln::runtime {

/// The addresses from `begin` up to, but without, `end`.
struct ByteRange {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  bool overlaps(const ByteRange& other) const {
    return begin < other.end && other.begin < end && begin != end && other.begin != other.end;
  }
};

/// A tensor's description, checked and classified once so that a warm call only compares.
struct TensorData {
  Device* device = nullptr;
  void* address = nullptr;
  DType dtype = f32;
  MemoryKind memory = MemoryKind::device;
  bool read_only = false;
  Layout layout;  ///< `layout.dense` is Tensor::is_dense().
  Shape shape;
  Shape strides;
  std::int64_t size = 0;  ///< In elements.
  ByteRange touched;      ///< From its lowest element to its highest; empty if it has none.
  ByteRange storage;      ///< What another view of it may reach.
  std::shared_ptr<Buffer> buffer;  ///< Null if the memory is borrowed and has no owner.
};

struct Access {
  static Device& of(const kiln::Device& device) { return *device.device_; }
  static const std::shared_ptr<Stream>& of(const kiln::Stream& stream) { return stream.stream_; }
  static const std::shared_ptr<Event>& of(const kiln::Event& event) { return event.event_; }
  static const TensorData& of(const Tensor& tensor) { return *tensor.data_; }
  static Device& device_of(const kiln::Event& event) { return *event.device_; }

  static kiln::Device wrap(Device& device) { return kiln::Device(&device); }
  static kiln::Stream wrap(std::shared_ptr<Stream> stream) {
    return kiln::Stream(std::move(stream));
  }
  static kiln::Event wrap(std::shared_ptr<Event> event, Device& device) {
    return {std::move(event), &device};
  }
  static Tensor wrap(std::shared_ptr<const TensorData> data) { return Tensor(std::move(data)); }
};

/// Tensor::empty for a result of work on `stream`, which may reuse what that stream has released.
Tensor allocate_tensor(Shape shape, DType dtype, const std::shared_ptr<Stream>& stream);

}  // namespace kiln::runtime
