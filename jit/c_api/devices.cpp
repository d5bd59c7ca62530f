// Devices, their memory, streams and events.
#include "jit/c_api/boundary.hpp"
#include "kiln/memory.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the C API's name.
struct kiln_event {
  kiln::Event value;
};

using namespace kiln;
using namespace kiln::c_api;

kiln_status kiln_device_list(const char** names, size_t capacity, size_t* count) {
  return guarded(
      [&] { list_names(devices(), std::mem_fn(&Device::name), names, capacity, count); });
}

kiln_status kiln_device_borrow(void* context, const char** name) {
  return guarded([&] {
    *required(name, "name") = nullptr;
    *name = Device::borrow(context).name().c_str();
  });
}

kiln_status kiln_device_synchronize(const char* device) {
  return guarded([&] { device_called(device).synchronize(); });
}

kiln_status kiln_device_get_memory_usage(const char* device, kiln_memory_usage* usage,
                                         size_t size) {
  return guarded([&] {
    const MemoryUsage now = memory_usage(device_called(device));
    fill_sized(usage, size,
               {now.used, now.peak, now.cached, now.pinned, now.free, now.total,
                now.limit.value_or(KILN_NO_LIMIT)},
               "usage");
  });
}

kiln_status kiln_device_set_memory_limit(const char* device, uint64_t bytes) {
  return guarded([&] {
    set_memory_limit(device_called(device),
                     bytes == KILN_NO_LIMIT ? std::nullopt : std::optional(bytes));
  });
}

kiln_status kiln_device_release_cached_memory(const char* device) {
  return guarded([&] { release_cached_memory(device_called(device)); });
}

kiln_status kiln_stream_create(const char* device, kiln_stream** stream) {
  return create(stream, [&] { return Stream(device_called(device)); });
}

kiln_status kiln_stream_default(const char* device, kiln_stream** stream) {
  return create(stream, [&] { return device_called(device).default_stream(); });
}

kiln_status kiln_stream_borrow(const char* device, void* handle, kiln_stream** stream) {
  return create(stream, [&] { return Stream::borrow(handle, device_called(device)); });
}

kiln_status kiln_stream_synchronize(kiln_stream* stream) {
  return guarded([&] { required(stream, "stream")->value.synchronize(); });
}

kiln_status kiln_stream_get_handle(const kiln_stream* stream, void** handle) {
  return guarded([&] { *required(handle, "handle") = required(stream, "stream")->value.handle(); });
}

kiln_status kiln_stream_record(kiln_stream* stream, kiln_event** event) {
  return create(event, [&] { return required(stream, "stream")->value.record(); });
}

kiln_status kiln_stream_wait(kiln_stream* stream, const kiln_event* event) {
  return guarded([&] { required(stream, "stream")->value.wait(required(event, "event")->value); });
}

void kiln_stream_destroy(kiln_stream* stream) {
  delete stream;
}

kiln_status kiln_event_synchronize(const kiln_event* event) {
  return guarded([&] { required(event, "event")->value.synchronize(); });
}

kiln_status kiln_event_is_done(const kiln_event* event, int32_t* done) {
  return guarded(
      [&] { *required(done, "done") = required(event, "event")->value.is_done() ? 1 : 0; });
}

kiln_status kiln_event_seconds_between(const kiln_event* start, const kiln_event* end,
                                       double* seconds) {
  return guarded([&] {
    *required(seconds, "seconds") =
        required(end, "end")->value.seconds_since(required(start, "start")->value);
  });
}

void kiln_event_destroy(kiln_event* event) {
  delete event;
}
