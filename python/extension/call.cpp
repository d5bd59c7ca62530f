#include "python/extension/call.hpp"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <utility>

namespace kiln::python {
namespace {

std::optional<int> ordinal_after(std::string_view prefix, const Device& device) {
  const std::string_view name = device.name();
  if (!name.starts_with(prefix)) {
    return std::nullopt;
  }
  int ordinal = 0;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), ordinal);
  return ordinal;
}

bool same_library(const Library* a, const Library* b) {
  return a->adapter().is(b->adapter());
}

}  // namespace

DType dtype_of_number(nb::handle number) {
  if (PyFloat_Check(number.ptr())) {
    return f64;
  }
  if (PyBool_Check(number.ptr())) {
    return boolean;
  }
  int overflow = 0;
  PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  return overflow > 0 ? u64 : i64;
}

Tensor Call::tensor(nb::handle array, const Library& library) {
  Tensor tensor = library.borrow(array);
  if (leader_ == nullptr) {
    leader_ = &library;
    device_ = tensor.device();
  }
  const auto is_same = [&](const Library* other) { return same_library(other, &library); };
  if (!is_same(leader_) && std::ranges::none_of(guests_, is_same)) {
    guests_.push_back(leader_->is_kiln() ? std::exchange(leader_, &library) : &library);
  }
  return tensor;
}

std::vector<Argument> Call::arguments(const nb::tuple& values) {
  std::vector<Argument> arguments;
  arguments.reserve(values.size());
  for (const nb::handle value : values) {
    std::optional<Argument> number = number_from<Argument>(value);
    arguments.push_back(number ? *std::move(number) : Argument(tensor(value)));
  }
  return arguments;
}

Stream Call::choose_stream(const std::optional<Device>& otherwise) {
  const Device device = device_ ? *device_ : otherwise ? *otherwise : Device::best();
  if (const std::optional<int> ordinal = ordinal_after("cuda:", device)) {
    return leader_ == nullptr ? device.default_stream() : cuda_stream(device, *ordinal);
  }
  if (const std::optional<int> ordinal = ordinal_after("hip:", device)) {
    // Kiln's queues are HSA's and not HIP's streams, so the host puts the two in order.
    if (leader_ != nullptr && !leader_->is_kiln()) {
      guests_.push_back(leader_);
      for (const Library* library : guests_) {
        library->adapter().attr("finish")(*ordinal);
      }
      must_wait_ = true;
    }
    return device.default_stream();
  }
  // The host's work is over when its launch returns, so waiting only raises its faults.
  must_wait_ = true;
  if (device.name() != "cpu") {
    return device.default_stream();
  }
  // Threads then neither queue for one stream's temporaries, nor meet each other's faults.
  thread_local const Stream own(device);
  return own;
}

// A guest knows nothing of the stream, and could overwrite or free its array too soon. So unless it
// is on that stream too, the call waits for its own end.
Stream Call::cuda_stream(const Device& device, int ordinal) {
  const auto stream_of = [&](const Library& library) {
    const std::optional<void*> handle = library.current_stream(ordinal);
    must_wait_ = must_wait_ || !handle;
    return Stream::borrow(handle.value_or(nullptr), device);
  };
  Stream stream = stream_of(*leader_);
  for (const Library* guest : guests_) {
    const Stream other = stream_of(*guest);
    if (other.handle() != stream.handle()) {
      stream.wait(other.record());
      must_wait_ = true;
    }
  }
  return stream;
}

}  // namespace kiln::python
