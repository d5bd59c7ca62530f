#include "kiln/dlpack.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "runtime/access.hpp"
#include "runtime/dlpack_abi.hpp"

namespace kiln::runtime::dlpack {
namespace {

TypeCode code_of(DType dtype) {
  switch (dtype) {
    case boolean:
      return TypeCode::truth;
    case bf16:
      return TypeCode::brain_float;
    case f8e4m3:
      return TypeCode::float8_e4m3fn;
    case f8e5m2:
      return TypeCode::float8_e5m2;
    default:
      if (is_float(dtype)) {
        return TypeCode::ieee_float;
      }
      return is_signed_integer(dtype) ? TypeCode::signed_integer : TypeCode::unsigned_integer;
  }
}

DType dtype_of(const ElementType& element) {
  for (int number = 0; number < kDTypeCount && element.lanes == 1; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (code_of(dtype) == element.code && dtype_bits(dtype) == element.bits) {
      return dtype;
    }
  }
  fail(ErrorKind::dtype, "Kiln has no dtype for DLPack's type code {} with {} bits and {} lanes",
       static_cast<int>(element.code), element.bits, element.lanes);
}

DeviceType device_type_of(const Target& target, MemoryKind memory) {
  const bool on_host = memory == MemoryKind::pinned;
  const bool unified = memory == MemoryKind::unified;
  switch (target.emulated ? Backend::cpu : target.backend) {
    case Backend::cuda:
      return on_host ? DeviceType::cuda_host
                     : (unified ? DeviceType::cuda_managed : DeviceType::cuda);
    case Backend::hip:
      return on_host || unified ? DeviceType::rocm_host : DeviceType::rocm;
    case Backend::cpu:
      break;
  }
  return DeviceType::cpu;
}

Place place_of(const kiln::Tensor& tensor) {
  const Device& device = *Access::of(tensor).device;
  Place place = {device_type_of(device.target(), tensor.memory()), 0};
  if (place.type != DeviceType::cpu) {
    const std::string& name = device.name();
    std::from_chars(&name[name.find(':') + 1], name.data() + name.size(), place.ordinal);
  }
  return place;
}

std::pair<kiln::Device, MemoryKind> memory_at(const Place& place) {
  const auto gpu = [&](std::string_view prefix) {
    return kiln::Device(fmt::format("{}:{}", prefix, place.ordinal));
  };
  switch (place.type) {
    case DeviceType::cpu:
      return {kiln::Device("cpu"), MemoryKind::device};
    case DeviceType::cuda:
      return {gpu("cuda"), MemoryKind::device};
    case DeviceType::cuda_host:
      return {gpu("cuda"), MemoryKind::pinned};
    case DeviceType::cuda_managed:
      return {gpu("cuda"), MemoryKind::unified};
    case DeviceType::rocm:
      return {gpu("hip"), MemoryKind::device};
    case DeviceType::rocm_host:
      return {gpu("hip"), MemoryKind::pinned};
  }
  fail(ErrorKind::unavailable, "Kiln has no device for DLPack's device type {}",
       static_cast<int>(place.type));
}

/// What an exported struct points to. The receiver gets sizes of its own, as they aren't const.
template <class Managed>
struct Export {
  Managed managed = {};
  kiln::Tensor tensor;
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
};

template <class Managed>
Managed* lend(const kiln::Tensor& tensor) {
  const Place place = place_of(tensor);
  auto* lent = new Export<Managed>{.tensor = tensor};
  lent->managed.view = {.data = tensor.data(),
                        .place = place,
                        .rank = tensor.rank(),
                        .element = {code_of(tensor.dtype()),
                                    static_cast<std::uint8_t>(dtype_bits(tensor.dtype())), 1},
                        .shape = lent->shape.data(),
                        .strides = lent->strides.data()};
  lent->managed.context = lent;
  lent->managed.deleter = [](Managed* self) {
    delete static_cast<Export<Managed>*>(self->context);
  };
  return &lent->managed;
}

template <class Managed>
class ImportedBuffer final : public Buffer {
 public:
  explicit ImportedBuffer(Managed* managed) : managed_(managed) {}
  ImportedBuffer(const ImportedBuffer&) = delete;
  ImportedBuffer& operator=(const ImportedBuffer&) = delete;

  ~ImportedBuffer() override {
    if (managed_->deleter != nullptr) {
      managed_->deleter(managed_);
    }
  }

  void* address() const override { return managed_->view.data; }

 private:
  Managed* managed_;
};

template <class Managed>
kiln::Tensor adopt(Managed* managed, std::uint64_t flags) {
  const View& view = managed->view;
  if (view.rank < 0 || view.rank > kMaxRank) {
    fail(ErrorKind::shape, "a tensor has 0 to {} axes, and this DLPack tensor has {}", kMaxRank,
         view.rank);
  }
  if (view.rank > 0 && view.shape == nullptr) {
    fail(ErrorKind::argument, "a DLPack tensor of {} axes has no shape", view.rank);
  }
  const DType dtype = dtype_of(view.element);
  if (dtype == i4 && (flags & kPaddedElements) != 0) {
    fail(ErrorKind::dtype, "Kiln's i4 is two a byte, and this DLPack tensor's is one a byte");
  }
  const auto [device, memory] = memory_at(view.place);
  const Shape shape(view.shape, view.shape + view.rank);
  void* origin =
      view.data == nullptr ? nullptr : static_cast<std::byte*>(view.data) + view.byte_offset;
  const kiln::Tensor borrowed =
      view.strides == nullptr
          ? kiln::Tensor::borrow(origin, shape, dtype, device)
          : kiln::Tensor::borrow(origin, shape, Shape(view.strides, view.strides + view.rank),
                                 dtype, device);
  auto data = std::make_shared<TensorData>(Access::of(borrowed));
  data->memory = memory;
  data->read_only = (flags & kReadOnly) != 0;
  // Last, so that a failure leaves `managed` with the caller.
  data->buffer = std::make_shared<ImportedBuffer<Managed>>(managed);
  return Access::wrap(std::move(data));
}

template <class Managed>
Managed* checked(void* pointer) {
  if (pointer == nullptr) {
    fail(ErrorKind::argument, "from_dlpack was given a null pointer");
  }
  return static_cast<Managed*>(pointer);
}

}  // namespace
}  // namespace kiln::runtime::dlpack

namespace kiln {

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  namespace dlpack = runtime::dlpack;
  auto* managed = dlpack::lend<dlpack::Versioned>(tensor);
  managed->major_version = dlpack::kMajorVersion;
  managed->minor_version = dlpack::kMinorVersion;
  managed->flags = tensor.is_read_only() ? dlpack::kReadOnly : 0;
  return reinterpret_cast<DLManagedTensorVersioned*>(managed);
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor) {
  if (tensor.is_read_only()) {
    fail(ErrorKind::argument, "a read-only tensor can be exported only to DLPack 1.0 or later");
  }
  return reinterpret_cast<DLManagedTensor*>(runtime::dlpack::lend<runtime::dlpack::Legacy>(tensor));
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  namespace dlpack = runtime::dlpack;
  auto* versioned = dlpack::checked<dlpack::Versioned>(managed);
  if (versioned->major_version != dlpack::kMajorVersion) {
    fail(ErrorKind::argument, "Kiln reads DLPack {}.x, and this tensor is of {}.{}",
         dlpack::kMajorVersion, versioned->major_version, versioned->minor_version);
  }
  return dlpack::adopt(versioned, versioned->flags);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  namespace dlpack = runtime::dlpack;
  return dlpack::adopt(dlpack::checked<dlpack::Legacy>(managed), 0);
}

}  // namespace kiln
