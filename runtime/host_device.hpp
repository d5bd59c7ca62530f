// What the CPU device and the emulator share: their memory is the host's, and their streams do each
// piece of work at once, in the caller's thread.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/device.hpp"
#include "runtime/weak_list.hpp"

namespace kiln::runtime {

class HostStream;

/// A subclass adds `description`, `allocate_private`, `load` and `run`.
class HostDevice : public Device {
 public:
  enum class Workspace : std::uint8_t {
    reused,
    fresh,  ///< Allocated at its exact size for each use, so that it is guarded and poisoned too.
  };

  HostDevice(std::string name, Target target, Workspace workspace);

  /// Runs a kernel that this device loaded, to its end. Several threads may be in it at once.
  virtual void run(const Kernel& kernel, const LaunchShape& shape,
                   std::span<const std::byte> arguments) = 0;

  const std::string& name() const final { return name_; }
  const Target& target() const final { return target_; }
  std::size_t memory_bytes() const final { return memory_bytes_; }
  std::size_t free_bytes() const final;
  void release_cached() override;

  std::shared_ptr<Buffer> allocate(std::size_t bytes, const std::shared_ptr<Stream>& stream) final;
  /// Pinned and unified memory are ordinary memory here.
  std::shared_ptr<Buffer> allocate_as(MemoryKind kind, std::size_t bytes) final;
  std::string export_memory(const Buffer& buffer) final;
  std::shared_ptr<Buffer> import_memory(std::string_view exported, std::size_t bytes) final;

  const std::shared_ptr<Stream>& default_stream() final { return default_stream_; }
  std::shared_ptr<Stream> create_stream() final;
  std::shared_ptr<Stream> borrow_stream(void* handle) final;
  void synchronize() final;

 private:
  /// Any kind but MemoryKind::shared.
  virtual std::shared_ptr<Buffer> allocate_private(MemoryKind kind, std::size_t bytes) = 0;

  std::string name_;
  Target target_;
  Workspace workspace_;
  std::size_t memory_bytes_;
  WeakList<HostStream> streams_;
  std::mutex mutex_;
  /// Each stream's, kept after the stream has gone until the fault in it has been raised.
  std::vector<std::shared_ptr<FaultRecord>> fault_records_;
  std::shared_ptr<Stream> default_stream_;
};

}  // namespace kiln::runtime
