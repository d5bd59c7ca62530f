// The emulator's memory: poisoned buffers of known extent, and the fibers' stacks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "runtime/emu/module.hpp"

namespace kiln::runtime::emu {

/// What unwritten memory holds: NaN in every float dtype, and -1 in the signed integers.
inline constexpr unsigned char kPoison = 0xff;

/// A file with no name, held in memory.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents);

  const Descriptor& descriptor() const { return descriptor_; }

 private:
  Descriptor descriptor_;
};

/// Zeroed pages that cost nothing until they are touched.
class Mapping {
 public:
  explicit Mapping(std::size_t bytes);

  std::byte* data() const { return pages_.get(); }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* address) const;
  };

  std::unique_ptr<std::byte, Unmap> pages_;
};

/// Stacks for fibers, made when first asked for and then kept.
class Stacks {
 public:
  std::span<std::byte> operator[](std::size_t number);

 private:
  std::vector<Mapping> mappings_;
};

/// A device's global memory. It outlives its buffers.
class GlobalMemory {
 public:
  std::shared_ptr<Buffer> allocate(std::size_t bytes);

  /// The buffer that `pointer` is in. Memory that the caller lent has no known extent, so for that
  /// it is as much as the process has mapped around it.
  Region find(const void* pointer) const;

 private:
  class PoisonedBuffer;

  mutable std::mutex mutex_;
  std::map<const std::byte*, std::size_t> sizes_;
};

}  // namespace kiln::runtime::emu
