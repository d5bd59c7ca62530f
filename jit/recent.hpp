#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace kiln::detail {

/// The most recently used `capacity` items, searched newest first. Any thread may use it, and an
/// item that is pushed out lives on for as long as someone holds it.
template <class T>
class Recent {
 public:
  using Pointer = std::shared_ptr<const T>;

  explicit Recent(std::size_t capacity) : capacity_(capacity) {}

  /// Null if no item matches.
  template <class Predicate>
  Pointer find(const Predicate& matches) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(items_, [&](const Pointer& p) { return matches(*p); });
    if (found == items_.end()) {
      return nullptr;
    }
    std::rotate(items_.begin(), found, found + 1);
    return items_.front();
  }

  void add(Pointer item) {
    Pointer dropped;  // Released after the lock, as that may unload kernels.
    const std::scoped_lock lock(mutex_);
    if (items_.size() == capacity_) {
      dropped = std::move(items_.back());
      items_.pop_back();
    }
    items_.insert(items_.begin(), std::move(item));
  }

  void clear() {
    std::vector<Pointer> dropped;  // Likewise.
    const std::scoped_lock lock(mutex_);
    dropped.swap(items_);
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::vector<Pointer> items_;
};

}  // namespace kiln::detail
