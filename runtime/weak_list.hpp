#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace kiln::runtime {

/// Objects that are listed for as long as others keep them alive. Safe to use from many threads.
template <class T>
class WeakList {
 public:
  void add(const std::shared_ptr<T>& item) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(items_, [](const auto& known) { return known.expired(); });
    items_.push_back(item);
  }

  std::vector<std::shared_ptr<T>> list() const {
    std::vector<std::shared_ptr<T>> alive;
    const std::scoped_lock lock(mutex_);
    for (const auto& known : items_) {
      if (std::shared_ptr<T> item = known.lock()) {
        alive.push_back(std::move(item));
      }
    }
    return alive;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::weak_ptr<T>> items_;
};

}  // namespace kiln::runtime
