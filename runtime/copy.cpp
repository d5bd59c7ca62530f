
#include <algorithm>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/shape.hpp"
#include "kiln/memory.hpp"
#include "runtime/access.hpp"
#include "runtime/host_device.hpp"

namespace kiln {
namespace runtime {
namespace {

void check_copy(const TensorData& to, const TensorData& from) {
  if (to.dtype != from.dtype || to.shape != from.shape) {
    fail(to.dtype != from.dtype ? ErrorKind::dtype : ErrorKind::shape,
         "copy: the source is {}, but the destination is {}", type_text(from.dtype, from.shape),
         type_text(to.dtype, to.shape));
  }
  if (!to.layout.dense || !from.layout.dense) {
    fail(ErrorKind::argument, "copy: the {} is strided; Tensor::to and eval make dense copies",
         to.layout.dense ? "source" : "destination");
  }
  if (to.read_only) {
    fail(ErrorKind::argument, "copy: the destination is read-only");
  }
  if (to.touched.overlaps(from.touched) && to.address != from.address) {
    fail(ErrorKind::argument, "copy: the source and the destination overlap");
  }
}

bool is_on_host(const TensorData& tensor) {
  return dynamic_cast<const HostDevice*>(tensor.device) != nullptr;
}

void copy_through_host(Stream& writer, void* to, Stream& reader, const void* from,
                       std::size_t bytes) {
  constexpr std::size_t kPieceBytes = std::size_t{16} << 20;
  std::vector<std::byte> piece(std::min(bytes, kPieceBytes));
  for (std::size_t done = 0; done < bytes; done += piece.size()) {
    const std::size_t count = std::min(piece.size(), bytes - done);
    reader.copy_to_host(piece.data(), static_cast<const std::byte*>(from) + done, count);
    writer.copy_to_device(static_cast<std::byte*>(to) + done, piece.data(), count);
  }
}

/// Between devices that know nothing of each other, so the host does the waiting.
void copy_between_strangers(Stream& stream, const TensorData& to, const TensorData& from,
                            std::size_t bytes) {
  const auto stream_for = [&](const TensorData& tensor) -> Stream& {
    return tensor.device == &stream.device() ? stream : *tensor.device->default_stream();
  };
  Stream& writer = stream_for(to);
  Stream& reader = stream_for(from);
  if (&writer != &stream && &reader != &stream) {
    stream.synchronize();
  }
  if (is_on_host(from)) {
    writer.copy_to_device(to.address, from.address, bytes);
  } else if (is_on_host(to)) {
    reader.copy_to_host(to.address, from.address, bytes);
  } else {
    copy_through_host(writer, to.address, reader, from.address, bytes);
  }
  if (&writer != &stream) {
    writer.record()->synchronize();
  }
}

}  // namespace
}  // namespace runtime

void Tensor::copy_from(const Stream& stream, const Tensor& source) const {
  runtime::Stream& queue = *runtime::Access::of(stream);
  const runtime::TensorData& to = runtime::Access::of(*this);
  const runtime::TensorData& from = runtime::Access::of(source);
  runtime::check_copy(to, from);
  const auto bytes = static_cast<std::size_t>(storage_bytes(from.dtype, from.size));
  if (bytes == 0 || to.address == from.address) {
    return;
  }
  const runtime::Device* own = &queue.device();
  if (to.device == own && from.device == own) {
    queue.copy_on_device(to.address, from.address, bytes);
  } else if ((to.device == own && own->is_peer(*from.device)) ||
             (from.device == own && own->is_peer(*to.device))) {
    queue.copy_with_peer(*to.device, to.address, *from.device, from.address, bytes);
  } else {
    runtime::copy_between_strangers(queue, to, from, bytes);
  }
}

}  // namespace kiln
