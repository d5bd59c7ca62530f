// A device's memory: its figures and limit, and sharing it with other processes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/device.hpp"
#include "kiln/export.h"
#include "kiln/tensor.hpp"

namespace kiln {

/// In bytes. Borrowed memory is not counted, and pinned memory only under `pinned`.
struct MemoryUsage {
  std::size_t used = 0;    ///< By live tensors and by streams' temporaries.
  std::size_t peak = 0;    ///< The most that `used` has been.
  std::size_t cached = 0;  ///< Released, and kept for reuse.
  std::size_t pinned = 0;  ///< Host memory that live pinned tensors use.
  std::size_t free = 0;    ///< What no process holds of the device's memory.
  std::size_t total = 0;
  std::optional<std::size_t> limit;
};

KILN_API MemoryUsage memory_usage(const Device& device);

/// Caps `used + cached`, or with no value lifts the cap. An allocation that would pass it throws
/// ErrorKind::out_of_memory. Live tensors are never taken away.
KILN_API void set_memory_limit(const Device& device, std::optional<std::size_t> bytes);

/// Sets `peak` to `used`.
KILN_API void reset_peak_memory(const Device& device);

/// Gives the cached memory and the streams' temporaries back. It may wait for the device.
KILN_API void release_cached_memory(const Device& device);

/// One block of memory.
struct Allocation {
  void* address = nullptr;
  std::size_t bytes = 0;
  MemoryKind memory = MemoryKind::device;
  std::string purpose;  ///< The tensor that it was made for, as in "f32[4, 8]", or "temporaries".
};

/// What Kiln has allocated on `device` and is still in use, oldest first.
KILN_API std::vector<Allocation> live_allocations(const Device& device);

/// One line of text with which another process of this user can open the tensor, which must be of
/// MemoryKind::shared. Keep the tensor until the others have released theirs.
KILN_API std::string share(const Tensor& tensor);

/// The same memory as the tensor that `handle` was made from. Nothing orders the two processes'
/// work. `device` chooses among this process's contexts; it must be the same hardware.
KILN_API Tensor open_shared(std::string_view handle, const std::optional<Device>& device = {});

}  // namespace kiln
