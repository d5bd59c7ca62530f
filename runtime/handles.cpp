// The public Device, Stream and Event.
#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "kiln/device.hpp"
#include "runtime/access.hpp"
#include "runtime/registry.hpp"

namespace kiln {

using runtime::Access;

Device::Device(std::string_view name) : device_(&runtime::device_named(name)) {}

Device Device::best() {
  const std::optional<std::string> asked = environment("KILN_DEVICE");
  if (!asked) {
    return Device(runtime::first_device_name());
  }
  try {
    return Device(*asked);
  } catch (const Error& error) {
    fail(error.kind(), "KILN_DEVICE: {}", error.what());
  }
}

Device Device::borrow(void* context) {
  return Device(&runtime::device_of_context(context));
}

const std::string& Device::name() const {
  return device_->name();
}

std::string Device::description() const {
  return device_->description();
}

const std::string& Device::target() const {
  return device_->target().name;
}

Stream Device::default_stream() const {
  return Access::wrap(device_->default_stream());
}

void Device::synchronize() const {
  device_->synchronize();
}

std::vector<Device> devices() {
  std::vector<Device> found;
  for (const runtime::BackendStatus& backend : runtime::gpu_backends()) {
    for (int ordinal = 0; ordinal < backend.discovery.count; ++ordinal) {
      const std::string name = fmt::format("{}:{}", backend.prefix, ordinal);
      try {
        found.emplace_back(name);
      } catch (const Error& error) {
        logging::warn_once(name, "device {} can't be used: {}", name, error.what());
      }
    }
  }
  found.emplace_back("cpu");
  return found;
}

void Event::synchronize() const {
  event_->synchronize();
}

bool Event::is_done() const {
  return event_->is_done();
}

double Event::seconds_since(const Event& start) const {
  if (start.device_ != device_) {
    fail(ErrorKind::argument, "can't time from an event of {} to one of {}", start.device_->name(),
         device_->name());
  }
  start.synchronize();
  synchronize();
  return event_->seconds_since(*start.event_);
}

Stream::Stream(const Device& device) : stream_(Access::of(device).create_stream()) {}

Stream Stream::borrow(void* handle, const Device& device) {
  return Stream(Access::of(device).borrow_stream(handle));
}

Device Stream::device() const {
  return Access::wrap(stream_->device());
}

void* Stream::handle() const {
  return stream_->handle();
}

void Stream::synchronize() const {
  stream_->synchronize();
}

Event Stream::record() const {
  return Access::wrap(stream_->record(), stream_->device());
}

void Stream::wait(const Event& event) const {
  const runtime::Device& source = Access::device_of(event);
  if (&source == &stream_->device() || stream_->device().is_peer(source)) {
    stream_->wait(*Access::of(event));
  } else {
    // Back ends know only their own events, so the host does the waiting.
    event.synchronize();
  }
}

}  // namespace kiln
