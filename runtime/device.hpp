// What every back end implements. All of it may be called from any thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/fault.hpp"
#include "base/target.hpp"

namespace kiln::runtime {

class Device;

/// A compiler's output.
struct Binary {
  /// A cubin, an AMD code object, a CPU object file, or the emulator's shared library.
  std::string code;
  /// PTX, for a GPU that `code` does not fit. Empty on other back ends.
  std::string portable;
};

/// What one device allows one kernel, and the shape that keeps it busiest.
struct KernelLimits {
  std::uint32_t max_threads = 1024;
  std::uint32_t max_dynamic_shared_bytes = 0;
  std::uint32_t best_threads = 256;
  std::uint32_t resident_blocks = 1;  ///< Of `best_threads`, on the whole device at once.
};

/// What a kernel's binary says of it, for people. With no registers, only the name is known.
struct KernelResources {
  std::string name;
  int registers = 0;     ///< For each thread; on AMD, the vector ones.
  int shared_bytes = 0;  ///< Static.
  int stack_bytes = 0;   ///< For each thread, spills included.
};

/// A loaded kernel. Work in flight, and a graph that captured it, stay valid if it is released.
class Kernel : public std::enable_shared_from_this<Kernel> {
 public:
  virtual ~Kernel() = default;

  // Only a user's kernels are asked these.
  virtual KernelLimits limits(std::uint32_t dynamic_shared_bytes) const;
  /// The device memory of one of the binary's variables.
  virtual std::span<std::byte> variable(const std::string& symbol) const;

  KernelResources resources;  ///< Set by whoever loads it, before it is shared.
};

/// Device memory, aligned to 256 bytes. Releasing it is safe while work that uses it is in flight.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void* address() const = 0;
};

struct LaunchShape {
  std::array<std::uint32_t, 3> blocks = {1, 1, 1};
  std::array<std::uint32_t, 3> threads = {1, 1, 1};
  std::uint32_t cluster = 1;  ///< Blocks a cluster, along x.
  std::uint32_t dynamic_shared_bytes = 0;
  /// The kernel itself waits for the one before it, so the device need not.
  bool starts_early = false;
  /// Where each parameter starts in the argument block. Needed only if one is a tensor map, whose
  /// alignment makes the device lay them out otherwise than C does.
  std::span<const int> parameter_offsets;
};

/// A plan::TensorMap for one call.
struct TensorMapShape {
  void* address = nullptr;
  int element_bytes = 1;
  std::array<std::uint64_t, 4> sizes = {};
  std::array<std::uint64_t, 3> strides = {};
  std::array<std::uint32_t, 4> box = {};
};

class Event {
 public:
  virtual ~Event() = default;
  virtual void synchronize() = 0;
  /// Both events are of one device and have happened.
  virtual double seconds_since(const Event& start) const = 0;
};

/// An ordered queue of work. A back end may also do the work at once, in the caller's thread.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual Device& device() const = 0;

  /// `arguments` holds the kernel's parameters as a C struct would, with no padding after the last.
  /// It is copied before returning.
  virtual void launch(const Kernel& kernel, const LaunchShape& shape,
                      std::span<const std::byte> arguments) = 0;

  /// The host's memory is free for reuse on return.
  virtual void copy_to_device(void* to, const void* from, std::size_t bytes) = 0;
  /// The bytes have arrived on return.
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy_on_device(void* to, const void* from, std::size_t bytes) = 0;

  virtual std::shared_ptr<Event> record() = 0;
  virtual void wait(const Event& event) = 0;

  /// Waits for the work so far. Throws, and clears the record, if a kernel reported a fault.
  virtual void synchronize() = 0;

  /// The address at which this stream's kernels reach its fault record.
  virtual FaultRecord* fault_record() = 0;

  /// Memory for the temporaries of the launches made from now until `unlock_workspace`; other
  /// threads wait for their turn. The stream keeps and reuses it, so a warm call allocates nothing.
  /// While the stream is capturing, the memory belongs to the captured graph instead.
  virtual void* lock_workspace(std::size_t bytes) = 0;
  virtual void unlock_workspace() noexcept = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  /// "cuda:0", "emu:gfx90a".
  virtual const std::string& name() const = 0;
  virtual std::string description() const = 0;
  virtual const Target& target() const = 0;
  virtual std::size_t memory_bytes() const = 0;

  /// Usable by `stream` at once, and by other streams after they have waited for it.
  virtual std::shared_ptr<Buffer> allocate(std::size_t bytes,
                                           const std::shared_ptr<Stream>& stream) = 0;
  /// Usable by every stream at once. A back end whose `allocate` may hand out memory that its
  /// stream's earlier work still uses must override this.
  virtual std::shared_ptr<Buffer> allocate_for_any_stream(std::size_t bytes) {
    return allocate(bytes, default_stream());
  }
  virtual std::shared_ptr<Kernel> load(const Binary& binary, const std::string& entry) = 0;
  /// Loads a user's kernel, which for the CPU is one compiled for the emulator.
  virtual std::shared_ptr<Kernel> load_custom(const Binary& binary, const std::string& entry) {
    return load(binary, entry);
  }
  /// Writes the parameter that a kernel takes. Only a device with such a copy engine can.
  virtual void encode(const TensorMapShape& shape, std::span<std::byte> parameter) const;

  virtual const std::shared_ptr<Stream>& default_stream() = 0;
  virtual std::shared_ptr<Stream> create_stream() = 0;
  /// Wraps the vendor's stream handle. Throws where the back end has no such thing.
  virtual std::shared_ptr<Stream> borrow_stream(void* handle) = 0;

  /// Synchronises every stream.
  virtual void synchronize() = 0;
};

/// What a GPU back end found on this machine, without opening any device.
struct Discovery {
  int count = 0;
  std::string why_none;  ///< Set when `count` is 0.
};

/// Throws the fault in `record`, if it holds one, after clearing it.
void raise_fault(FaultRecord& record);

}  // namespace kiln::runtime
