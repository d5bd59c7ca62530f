#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/timeline.hpp"
#include "runtime/device.hpp"
#include "runtime/free_list.hpp"
#include "runtime/ledger.hpp"

namespace kiln::cuda {

/// Which released blocks an allocation may take.
enum class Reuse : std::uint8_t {
  in_order,    ///< Also those that only its own stream may still be using, which is the usual case.
  idle,        ///< Only those that nothing is using, so that any stream may use it at once.
  in_capture,  ///< Likewise, since a graph is replayed on any stream; and nothing is waited for.
};

/// A GPU's allocator. It keeps released blocks, so a warm allocation makes no driver call.
class Memory {
 public:
  Memory(const Context& context, Timeline& timeline, runtime::Ledger& ledger);

  std::size_t total_bytes() const { return total_bytes_; }
  std::size_t free_bytes() const;

  std::shared_ptr<runtime::Buffer> allocate(std::size_t bytes, Track& home, Reuse reuse,
                                            MemoryKind kind = MemoryKind::device);

  std::string export_buffer(const runtime::Buffer& buffer) const;
  std::shared_ptr<runtime::Buffer> import_buffer(std::string_view exported, std::size_t bytes,
                                                 Track& home);

  /// Gives the driver back what is kept beyond the usual share.
  void trim();
  void trim_all();

 private:
  class CudaBuffer;
  class ImportedBuffer;

  struct Block {
    runtime::Ledger::Charge charge;
    Address address = 0;
    std::size_t bytes = 0;
    std::vector<Work> users;  ///< What may have been using it when it was released.

    bool is_idle() const;
  };

  runtime::FreeList<Block>& released(MemoryKind kind) {
    return released_[static_cast<std::size_t>(kind)];
  }

  /// `blockers` receives the streams whose work ruled out a block of the right size.
  std::optional<Block> take_released(MemoryKind kind, std::size_t bytes, const Track* own,
                                     std::vector<Track*>& blockers);
  void poll(std::span<Track* const> tracks);
  Block fresh_block(MemoryKind kind, std::size_t bytes);
  Result ask_driver(MemoryKind kind, std::size_t bytes, Address& address) const;
  void release(MemoryKind kind, Block block);
  void trim_to(MemoryKind kind, std::size_t max_bytes);
  void close_idle_imports();

  const Context& context_;
  Timeline& timeline_;
  runtime::Ledger& ledger_;
  std::size_t total_bytes_ = 0;
  ForkProofMutex mutex_;
  std::array<runtime::FreeList<Block>, 4> released_;  ///< Of each kind.
  std::vector<Block> released_imports_;
};

}  // namespace kiln::cuda
