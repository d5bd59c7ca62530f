#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/timeline.hpp"
#include "runtime/device.hpp"
#include "runtime/free_list.hpp"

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
  Memory(const Context& context, Timeline& timeline);

  std::size_t total_bytes() const { return total_bytes_; }

  std::shared_ptr<runtime::Buffer> allocate(std::size_t bytes, Track& home, Reuse reuse);

  /// Gives the driver back what is kept beyond the limit.
  void trim() { trim_to(total_bytes_ / 8); }

 private:
  class CudaBuffer;

  struct Block {
    Address address = 0;
    std::size_t bytes = 0;
    std::vector<Work> users;  ///< What may have been using it when it was released.
  };

  /// `blockers` receives the streams whose work ruled out a block of the right size.
  std::optional<Block> take_released(std::size_t bytes, const Track* own,
                                     std::vector<Track*>& blockers);
  void poll(std::span<Track* const> tracks);
  Block fresh_block(std::size_t bytes);
  void release(Block block);
  void trim_to(std::size_t max_bytes);

  const Context& context_;
  Timeline& timeline_;
  std::size_t total_bytes_ = 0;
  std::atomic<std::size_t> held_bytes_ = 0;
  std::mutex mutex_;
  runtime::FreeList<Block> free_;
};

}  // namespace kiln::cuda
