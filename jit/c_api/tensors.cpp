#include "base/dtype.hpp"
#include "base/limits.hpp"
#include "jit/c_api/boundary.hpp"
#include "kiln/dlpack.hpp"
#include "kiln/memory.hpp"

namespace kiln::c_api {
namespace {

static_assert(KILN_MEMORY_PINNED == static_cast<int>(MemoryKind::pinned) &&
              KILN_MEMORY_SHARED == static_cast<int>(MemoryKind::shared));

DType checked_dtype(kiln_dtype dtype) {
  if (dtype < 0 || dtype >= kDTypeCount) {
    fail(ErrorKind::dtype, "{} is not the number of a dtype", dtype);
  }
  return static_cast<DType>(dtype);
}

MemoryKind checked_memory(kiln_memory_kind memory) {
  if (memory < KILN_MEMORY_DEVICE || memory > KILN_MEMORY_SHARED) {
    fail(ErrorKind::argument, "{} is not a kind of memory", memory);
  }
  return static_cast<MemoryKind>(memory);
}

Shape checked_sizes(const std::int64_t* sizes, std::size_t rank, const char* what) {
  if (rank > kMaxRank) {
    fail(ErrorKind::shape, "the rank is {}, and the most is {}", rank, kMaxRank);
  }
  const std::span<const std::int64_t> given = array_of(sizes, rank, what);
  return {given.begin(), given.end()};
}

std::size_t dense_bytes(const Tensor& tensor) {
  return storage_bytes(tensor.dtype(), tensor.size());
}

}  // namespace
}  // namespace kiln::c_api

using namespace kiln;
using namespace kiln::c_api;

kiln_status kiln_tensor_create(const char* device, kiln_memory_kind memory, kiln_dtype dtype,
                               size_t rank, const int64_t* shape, kiln_tensor** tensor) {
  return create(tensor, [&] {
    return Tensor::empty(checked_sizes(shape, rank, "shape"), checked_dtype(dtype),
                         device_called(device), checked_memory(memory));
  });
}

kiln_status kiln_tensor_from_bytes(const char* device, const void* bytes, size_t size,
                                   kiln_dtype dtype, size_t rank, const int64_t* shape,
                                   kiln_tensor** tensor) {
  return create(tensor, [&] {
    return Tensor::from_bytes(bytes_at(bytes, size), checked_sizes(shape, rank, "shape"),
                              checked_dtype(dtype), device_called(device));
  });
}

kiln_status kiln_tensor_borrow(const char* device, void* data, kiln_dtype dtype, size_t rank,
                               const int64_t* shape, const int64_t* strides, kiln_tensor** tensor) {
  return create(tensor, [&] {
    const DType type = checked_dtype(dtype);
    const Shape sizes = checked_sizes(shape, rank, "shape");
    return strides == nullptr ? Tensor::borrow(data, sizes, type, device_called(device))
                              : Tensor::borrow(data, sizes, checked_sizes(strides, rank, "strides"),
                                               type, device_called(device));
  });
}

kiln_status kiln_tensor_view(const kiln_tensor* whole, size_t rank, const int64_t* shape,
                             const int64_t* strides, int64_t offset, kiln_tensor** view) {
  return create(view, [&] {
    return required(whole, "whole")
        ->value.as_strided(checked_sizes(shape, rank, "shape"),
                           checked_sizes(strides, rank, "strides"), offset);
  });
}

kiln_status kiln_tensor_get_info(const kiln_tensor* tensor, kiln_tensor_info* info, size_t size) {
  return guarded([&] {
    const Tensor& value = required(tensor, "tensor")->value;
    kiln_tensor_info all = {.type = c_type_of(value.dtype(), value.shape()),
                            .data = value.data(),
                            .device = value.device().name().c_str(),
                            .bytes = dense_bytes(value),
                            .memory = static_cast<kiln_memory_kind>(value.memory()),
                            .is_read_only = value.is_read_only() ? 1 : 0};
    std::ranges::copy(value.strides(), all.strides);
    fill_sized(info, size, all, "info");
  });
}

kiln_status kiln_tensor_to_bytes(const kiln_tensor* tensor, kiln_stream* stream, void* bytes,
                                 size_t size) {
  return guarded([&] {
    const Tensor& value = required(tensor, "tensor")->value;
    const std::span<std::byte> room = bytes_at(bytes, size);
    if (room.size() != dense_bytes(value)) {
      fail(ErrorKind::argument, "the tensor takes {} bytes, but room for {} was given",
           dense_bytes(value), room.size());
    }
    required(stream, "stream")->value.synchronize();
    std::ranges::copy(value.to_bytes(), room.begin());
  });
}

kiln_status kiln_tensor_copy_from(kiln_tensor* tensor, kiln_stream* stream,
                                  const kiln_tensor* source) {
  return guarded([&] {
    required(tensor, "tensor")
        ->value.copy_from(required(stream, "stream")->value, required(source, "source")->value);
  });
}

kiln_status kiln_tensor_from_dlpack(DLManagedTensorVersioned* managed, kiln_tensor** tensor) {
  return create(tensor, [&] { return from_dlpack(required(managed, "managed")); });
}

kiln_status kiln_tensor_to_dlpack(const kiln_tensor* tensor, DLManagedTensorVersioned** managed) {
  return guarded([&] {
    *required(managed, "managed") = nullptr;
    *managed = to_dlpack(required(tensor, "tensor")->value);
  });
}

kiln_status kiln_tensor_share(const kiln_tensor* tensor, const char** text) {
  return guarded([&] {
    thread_local std::string line;
    line = share(required(tensor, "tensor")->value);
    *required(text, "text") = line.c_str();
  });
}

kiln_status kiln_tensor_open_shared(const char* text, kiln_tensor** tensor) {
  return create(tensor, [&] { return open_shared(required(text, "text")); });
}

void kiln_tensor_destroy(kiln_tensor* tensor) {
  delete tensor;
}
