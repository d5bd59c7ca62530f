#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/export.h"

namespace kiln {

namespace runtime {
class Device;
class Event;
class Stream;
struct Access;
}  // namespace runtime

class Stream;

/// Where a tensor's bytes are. The device's kernels reach every kind. The values are stable.
enum class MemoryKind : std::uint8_t {
  device,   ///< The device's own memory.
  pinned,   ///< Host memory, which the host reaches too. Copies to and from it are asynchronous.
  unified,  ///< Reached by the host too; the driver moves it to whichever side uses it.
  shared,   ///< The device's own memory, which other processes can open: see `share`.
};

/// A place where tensors live and kernels run. A cheap handle; devices are never destroyed.
class KILN_API Device {
 public:
  /// Opens "cpu", "cuda:N", "hip:N" or "emu:TARGET". Throws, saying why, if it is not there.
  explicit Device(std::string_view name);

  /// `KILN_DEVICE` if set, else the first GPU, else the CPU.
  static Device best();

  /// The GPU of the caller's own `CUcontext`, with all memory, streams and kernels in that context.
  /// The primary context gives "cuda:N" itself. Any other is a device apart, which must not be used
  /// after the context has been destroyed.
  static Device borrow(void* context);

  /// What opens it, such as "cuda:0".
  const std::string& name() const;

  /// The hardware's own name, such as "NVIDIA H100 80GB HBM3".
  std::string description() const;

  /// What kernels are compiled for, such as "sm_90a".
  const std::string& target() const;

  /// The stream used when a call names none.
  Stream default_stream() const;

  /// Waits for every stream, and throws if a kernel reported a fault.
  void synchronize() const;

  friend bool operator==(const Device&, const Device&) = default;

 private:
  friend struct runtime::Access;
  explicit Device(runtime::Device* device) : device_(device) {}

  runtime::Device* device_;
};

/// The GPUs present, then the CPU.
KILN_API std::vector<Device> devices();

/// A point in a stream's work.
class KILN_API Event {
 public:
  /// Waits for the work before it.
  void synchronize() const;

  /// Whether the work before it has finished. It never waits.
  bool is_done() const;

  /// Device time from `start` to this event. Waits for both.
  double seconds_since(const Event& start) const;

 private:
  friend struct runtime::Access;
  Event(std::shared_ptr<runtime::Event> event, runtime::Device* device)
      : event_(std::move(event)), device_(device) {}

  std::shared_ptr<runtime::Event> event_;
  runtime::Device* device_;
};

/// An ordered queue of work on one device. Copies refer to the same queue.
class KILN_API Stream {
 public:
  /// A new stream.
  explicit Stream(const Device& device);

  /// The caller's own `CUstream` or `cudaStream_t`, which must outlive the work given to it.
  /// It may be capturing a graph.
  static Stream borrow(void* handle, const Device& device);

  Device device() const;

  /// Its `CUstream`, for the caller's own work. Null for the default stream, and off CUDA.
  void* handle() const;

  /// Waits for the work so far, and throws if a kernel reported a fault.
  void synchronize() const;

  /// Marks the end of the work so far.
  Event record() const;

  /// Holds later work back until `event`, which may be another device's, has happened.
  void wait(const Event& event) const;

 private:
  friend struct runtime::Access;
  explicit Stream(std::shared_ptr<runtime::Stream> stream) : stream_(std::move(stream)) {}

  std::shared_ptr<runtime::Stream> stream_;
};

}  // namespace kiln
