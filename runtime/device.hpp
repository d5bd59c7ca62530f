// What every back end implements. All of it may be called from any thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fault.hpp"
#include "base/target.hpp"
#include "kiln/device.hpp"
#include "kiln/dtype.hpp"

namespace kiln::runtime {

class Device;
class Ledger;
class Stream;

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

  /// Says, once, what tensor it was allocated for. That shows in the list of live allocations.
  virtual void label(DType /*dtype*/, std::span<const std::int64_t> /*shape*/) {}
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

/// The operands of one Stream::launch.
struct KernelLaunch {
  const Kernel* kernel = nullptr;
  LaunchShape shape;
  std::span<const std::byte> arguments;
};

/// How a stream would best be given a run of launches.
enum class Batching : std::uint8_t {
  none,      ///< One by one.
  together,  ///< Through Stream::launch_together.
  graph,     ///< Through a LaunchGraph, if they will be repeated.
};

/// A run of launches that the driver holds ready. One thread uses it at a time. It may be changed
/// or released while it is running.
class LaunchGraph {
 public:
  virtual ~LaunchGraph() = default;

  /// Gives the launch at `position` another shape and arguments, but the same kernel.
  virtual void update(std::size_t position, const KernelLaunch& launch) = 0;
  virtual void launch(Stream& stream) = 0;
};

/// A plan::TensorMap for one call.
struct TensorMapShape {
  void* address = nullptr;
  int element_bytes = 1;
  std::array<std::uint64_t, 4> sizes = {};
  std::array<std::uint64_t, 3> strides = {};
  std::array<std::uint32_t, 4> box = {};  ///< With its gaps.
  std::array<std::uint32_t, 4> steps = {1, 1, 1, 1};
};

class Event {
 public:
  virtual ~Event() = default;
  virtual void synchronize() = 0;
  virtual bool is_done() = 0;
  /// Both events are of one device and have happened.
  virtual double seconds_since(const Event& start) const = 0;
};

/// An ordered queue of work. A back end may also do the work at once, in the caller's thread.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual Device& device() const = 0;
  /// The vendor's handle, where there is one.
  virtual void* handle() const { return nullptr; }

  /// `arguments` holds the kernel's parameters as a C struct would, with no padding after the last.
  /// It is copied before returning.
  virtual void launch(const Kernel& kernel, const LaunchShape& shape,
                      std::span<const std::byte> arguments) = 0;

  virtual Batching batching(std::size_t /*launches*/) { return Batching::none; }
  /// Launches them in order.
  virtual void launch_together(std::span<const KernelLaunch> launches);

  /// The host's memory is free for reuse on return.
  virtual void copy_to_device(void* to, const void* from, std::size_t bytes) = 0;
  /// The bytes have arrived on return.
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes) = 0;
  /// Between any kinds of this device's memory.
  virtual void copy_on_device(void* to, const void* from, std::size_t bytes) = 0;
  /// Between this device and a peer, on whose default stream the copy is in order too.
  virtual void copy_with_peer(Device& to_device, void* to, Device& from_device, const void* from,
                              std::size_t bytes);

  virtual std::shared_ptr<Event> record() = 0;
  /// The event is this device's or a peer's.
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
  Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device();

  /// "cuda:0", "emu:gfx90a".
  virtual const std::string& name() const = 0;
  virtual std::string description() const = 0;
  virtual const Target& target() const = 0;
  /// A GPU's place on the bus, such as "0000:3b:00.0", which is the same in every process.
  virtual std::string pci_address() const { return {}; }
  /// Whether its streams can wait for `other`'s events and copy `other`'s memory.
  virtual bool is_peer(const Device& /*other*/) const { return false; }

  virtual std::size_t memory_bytes() const = 0;
  /// What no process holds.
  virtual std::size_t free_bytes() const;
  Ledger& ledger() const { return *ledger_; }
  /// Gives back the blocks kept for reuse, and the workspaces of streams that aren't launching.
  virtual void release_cached() {}

  /// Usable by `stream` at once, and by other streams after they have waited for it.
  virtual std::shared_ptr<Buffer> allocate(std::size_t bytes,
                                           const std::shared_ptr<Stream>& stream) = 0;
  /// Usable by every stream at once. A back end whose `allocate` may hand out memory that its
  /// stream's earlier work still uses must override this.
  virtual std::shared_ptr<Buffer> allocate_for_any_stream(std::size_t bytes) {
    return allocate(bytes, default_stream());
  }
  /// Likewise, for a kind other than MemoryKind::device.
  virtual std::shared_ptr<Buffer> allocate_as(MemoryKind kind, std::size_t bytes);

  /// What `import_memory` needs, in another process, to reach a buffer of MemoryKind::shared.
  virtual std::string export_memory(const Buffer& buffer);
  /// Throws unless the memory has at least `bytes`.
  virtual std::shared_ptr<Buffer> import_memory(std::string_view exported, std::size_t bytes);

  /// Only if a stream asked for Batching::graph.
  virtual std::unique_ptr<LaunchGraph> make_graph(std::span<const KernelLaunch> launches);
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

 private:
  std::unique_ptr<Ledger> ledger_;
};

/// What a GPU back end found on this machine, without opening any device.
struct Discovery {
  int count = 0;
  std::string why_none;  ///< Set when `count` is 0.
};

/// Throws the fault in `record`, if it holds one, after clearing it.
void raise_fault(FaultRecord& record);

}  // namespace kiln::runtime
