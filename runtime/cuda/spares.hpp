#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>

#include "base/fork.hpp"

namespace kiln::cuda {

/// Handles that destructors have left for later calls to reuse or free. Safe from many threads.
template <class Handle>
class Spares {
 public:
  void add(Handle handle) {
    const std::scoped_lock lock(mutex_);
    handles_.push_back(handle);
  }

  /// The oldest, if there are more than `keep`.
  std::optional<Handle> take(std::size_t keep = 0) {
    const std::scoped_lock lock(mutex_);
    if (handles_.size() <= keep) {
      return std::nullopt;
    }
    const Handle handle = handles_.front();
    handles_.pop_front();
    return handle;
  }

 private:
  ForkProofMutex mutex_;
  std::deque<Handle> handles_;
};

}  // namespace kiln::cuda
