#include "kiln/tensor.hpp"
#include "base/shape.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "kiln/memory.hpp"
#include "runtime/access.hpp"
#include "runtime/download.hpp"

namespace kiln {
namespace {

using runtime::Access;
using runtime::ByteRange;
using runtime::TensorData;

class LentBuffer final : public runtime::Buffer {
 public:
  LentBuffer(void* address, std::shared_ptr<void> owner)
      : address_(address), owner_(std::move(owner)) {}

  void* address() const override { return address_; }

 private:
  void* address_;
  std::shared_ptr<void> owner_;
};

void check_shape(const Shape& shape) {
  if (shape.size() > kMaxRank) {
    fail(ErrorKind::shape, "a tensor has at most {} axes, and this one has {}", kMaxRank,
         shape.size());
  }
  if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
    fail(ErrorKind::shape, "the shape [{}] has a negative size", fmt::join(shape, ", "));
  }
}

Shape dense_strides(const Shape& shape) {
  check_shape(shape);
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = checked_multiply(stride, std::max<std::int64_t>(shape[axis], 1));
  }
  return strides;
}

/// Everything but where the memory is.
std::shared_ptr<TensorData> describe(Shape shape, Shape strides, DType dtype,
                                     runtime::Device& device) {
  check_shape(shape);
  if (strides.size() != shape.size()) {
    fail(ErrorKind::shape, "the shape [{}] needs {} strides, but [{}] was given",
         fmt::join(shape, ", "), shape.size(), fmt::join(strides, ", "));
  }
  auto data = std::make_shared<TensorData>();
  data->device = &device;
  data->dtype = dtype;
  data->size = element_count(shape);
  data->shape = std::move(shape);
  data->strides = std::move(strides);
  storage_bytes(dtype, data->size);  // Throws for an unknown dtype, or too many bytes to count.
  return data;
}

std::uintptr_t displace(std::uintptr_t address, std::int64_t bytes) {
  std::uintptr_t displaced = 0;
  if (__builtin_add_overflow(address, bytes, &displaced)) {
    fail(ErrorKind::shape, "a tensor's strides or offset reach outside the address space");
  }
  return displaced;
}

void place(TensorData& data, void* address) {
  const auto origin = reinterpret_cast<std::uintptr_t>(address);
  data.address = address;
  data.touched = {origin, origin};
  if (data.size > 0) {
    const runtime::Reach reach = runtime::reach_of(data.shape, data.strides, data.dtype);
    data.touched = {displace(origin, reach.begin), displace(origin, reach.end)};
  }
  data.storage = data.touched;
  data.layout = Layout::of(data.shape, data.strides, address);
}

/// `allocate(bytes)` gives the buffer.
template <class Allocate>
Tensor dense_tensor(Shape shape, DType dtype, runtime::Device& device, MemoryKind memory,
                    const Allocate& allocate) {
  const Activity activity;
  Shape strides = dense_strides(shape);
  auto data = describe(std::move(shape), std::move(strides), dtype, device);
  // Even a tensor with no elements has an address.
  data->buffer = allocate(std::max<std::size_t>(storage_bytes(dtype, data->size), 1));
  data->buffer->label(dtype, data->shape);
  data->memory = memory;
  place(*data, data->buffer->address());
  return Access::wrap(std::move(data));
}

}  // namespace

Tensor runtime::allocate_tensor(Shape shape, DType dtype, const std::shared_ptr<Stream>& stream) {
  Device& device = stream->device();
  return dense_tensor(std::move(shape), dtype, device, MemoryKind::device,
                      [&](std::size_t bytes) { return device.allocate(bytes, stream); });
}

Tensor Tensor::empty(const Shape& shape, DType dtype, const Device& device, MemoryKind memory) {
  if (memory > MemoryKind::shared) {
    fail(ErrorKind::argument, "unknown kind of memory {}", static_cast<int>(memory));
  }
  runtime::Device& owner = Access::of(device);
  return dense_tensor(shape, dtype, owner, memory, [&](std::size_t bytes) {
    return memory == MemoryKind::device ? owner.allocate_for_any_stream(bytes)
                                        : owner.allocate_as(memory, bytes);
  });
}

Tensor Tensor::from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                          const Device& device) {
  check_shape(shape);
  const std::int64_t needed = storage_bytes(dtype, element_count(shape));
  if (std::cmp_not_equal(bytes.size(), needed)) {
    fail(ErrorKind::argument, "a tensor of {} takes {} bytes, but {} were given",
         type_text(dtype, shape), needed, bytes.size());
  }
  Tensor tensor = empty(shape, dtype, device);
  if (!bytes.empty()) {
    Access::of(device).default_stream()->copy_to_device(tensor.data(), bytes.data(), bytes.size());
  }
  return tensor;
}

Tensor Tensor::borrow(void* pointer, const Shape& shape, DType dtype, const Device& device) {
  return borrow(pointer, shape, dense_strides(shape), dtype, device);
}

Tensor Tensor::borrow(void* pointer, const Shape& shape, const Shape& strides, DType dtype,
                      const Device& device, std::shared_ptr<void> owner) {
  auto data = describe(shape, strides, dtype, Access::of(device));
  if (pointer == nullptr && data->size > 0) {
    fail(ErrorKind::argument, "can't borrow a null pointer as {}", type_text(dtype, shape));
  }
  if (reinterpret_cast<std::uintptr_t>(pointer) % dtype_bytes(dtype) != 0) {
    fail(ErrorKind::argument, "can't borrow {} as {}: the address must be a multiple of {}",
         pointer, dtype_name(dtype), dtype_bytes(dtype));
  }
  place(*data, pointer);
  if (owner.use_count() > 0) {
    data->buffer = std::make_shared<LentBuffer>(pointer, std::move(owner));
  }
  return Tensor(std::move(data));
}

DType Tensor::dtype() const {
  return data_->dtype;
}

const Shape& Tensor::shape() const {
  return data_->shape;
}

const Shape& Tensor::strides() const {
  return data_->strides;
}

int Tensor::rank() const {
  return static_cast<int>(data_->shape.size());
}

std::int64_t Tensor::size() const {
  return data_->size;
}

Device Tensor::device() const {
  return Access::wrap(*data_->device);
}

MemoryKind Tensor::memory() const {
  return data_->memory;
}

bool Tensor::is_read_only() const {
  return data_->read_only;
}

void* Tensor::data() const {
  return data_->address;
}

bool Tensor::is_dense() const {
  return data_->layout.dense;
}

Tensor Tensor::as_strided(const Shape& shape, const Shape& strides, std::int64_t offset) const {
  auto view = describe(shape, strides, dtype(), *data_->device);
  if (dtype() == i4 && offset % 2 != 0) {
    fail(ErrorKind::argument, "as_strided: an i4 view starts on a byte, so offset {} must be even",
         offset);
  }
  const std::uintptr_t origin =
      displace(reinterpret_cast<std::uintptr_t>(data()), runtime::byte_of(offset, dtype()));
  place(*view, reinterpret_cast<void*>(origin));  // NOLINT(performance-no-int-to-ptr)
  const ByteRange& storage = data_->storage;
  if (view->size > 0 && (view->touched.begin < storage.begin || view->touched.end > storage.end)) {
    fail(ErrorKind::shape,
         "as_strided: shape [{}] with strides [{}] at offset {} reaches outside the {} bytes that "
         "the tensor has",
         fmt::join(shape, ", "), fmt::join(strides, ", "), offset, storage.end - storage.begin);
  }
  view->memory = data_->memory;
  view->read_only = data_->read_only;
  view->storage = storage;
  view->buffer = data_->buffer;
  return Tensor(std::move(view));
}

std::vector<std::byte> Tensor::to_bytes() const {
  return runtime::download(*data_);
}

Tensor Tensor::to(const Device& device, MemoryKind memory) const {
  Tensor result = empty(shape(), dtype(), device, memory);
  const Stream stream = device.default_stream();
  if (is_dense()) {
    if (device != this->device() && !Access::of(device).is_peer(*data_->device)) {
      // The host waits for the elements in any case, so it should hear of a fault in making them.
      this->device().default_stream().synchronize();
    }
    result.copy_from(stream, *this);
  } else if (const std::vector<std::byte> bytes = to_bytes(); !bytes.empty()) {
    Access::of(stream)->copy_to_device(result.data(), bytes.data(), bytes.size());
  }
  return result;
}

}  // namespace kiln
