#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <vector>

namespace kiln::runtime {

/// Released blocks of memory that wait to be reused. A Block has a member `bytes`. Not thread-safe.
template <class Block>
class FreeList {
 public:
  void add(Block block) {
    blocks_.push_back(std::move(block));
    bytes_ += blocks_.back().bytes;
  }

  /// The latest block that holds `bytes` with little waste and passes `usable`. The latest is the
  /// likeliest to be in the processor's cache.
  template <class Predicate>
  std::optional<Block> take(std::size_t bytes, const Predicate& usable) {
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(), [&](const Block& block) {
      return block.bytes >= bytes && block.bytes - bytes <= bytes / 4 && usable(block);
    });
    if (found == blocks_.rend()) {
      return std::nullopt;
    }
    Block block = std::move(*found);
    blocks_.erase(std::next(found).base());
    bytes_ -= block.bytes;
    return block;
  }

  /// Removes the oldest blocks until at most `max_bytes` are left, and hands them over.
  std::vector<Block> trim(std::size_t max_bytes) {
    auto kept = blocks_.begin();
    while (bytes_ > max_bytes || blocks_.end() - kept > kMaxBlocks) {
      bytes_ -= (kept++)->bytes;
    }
    std::vector<Block> surplus(std::make_move_iterator(blocks_.begin()),
                               std::make_move_iterator(kept));
    blocks_.erase(blocks_.begin(), kept);
    return surplus;
  }

 private:
  /// Keeps the search short.
  static constexpr std::ptrdiff_t kMaxBlocks = 1024;

  std::vector<Block> blocks_;
  std::size_t bytes_ = 0;
};

}  // namespace kiln::runtime
