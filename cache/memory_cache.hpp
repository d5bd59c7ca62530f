#pragma once

#include <cstddef>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <utility>

#include "base/fork.hpp"
#include "cache/key.hpp"

namespace kiln::cache {

/// Keeps the `capacity` values that were used last. Safe to call from many threads. Values are
/// handed out by copy, so a shared pointer stays valid after its entry has been evicted.
template <class Value>
class MemoryCache {
 public:
  explicit MemoryCache(std::size_t capacity) : capacity_(capacity) {}

  /// The value for `key`, from `make()` if it is not held. Threads that want it meanwhile wait for
  /// that one call and share its result or its exception. A failure is not remembered.
  template <class Make>
  Value get(const Key& key, const Make& make) {
    const Activity activity;
    std::unique_lock lock(mutex_);
    if (const auto held = places_.find(key); held != places_.end()) {
      recent_.splice(recent_.begin(), recent_, held->second);
      return held->second->second;
    }
    if (const auto pending = pending_.find(key); pending != pending_.end()) {
      const std::shared_future<Value> result = pending->second;
      lock.unlock();
      return result.get();
    }
    std::promise<Value> promise;
    pending_.emplace(key, promise.get_future());
    lock.unlock();
    try {
      Value value = make();
      publish(key, value);
      promise.set_value(value);
      return value;
    } catch (...) {
      lock.lock();
      pending_.erase(key);
      promise.set_exception(std::current_exception());
      throw;
    }
  }

  bool contains(const Key& key) const {
    const std::scoped_lock lock(mutex_);
    return places_.contains(key);
  }

  void erase(const Key& key) {
    Entries erased;
    const std::scoped_lock lock(mutex_);
    if (const auto place = places_.extract(key)) {
      erased.splice(erased.end(), recent_, place.mapped());
    }
  }

  /// `visit` runs under the lock.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const std::scoped_lock lock(mutex_);
    for (const auto& [key, value] : recent_) {
      visit(value);
    }
  }

  void set_capacity(std::size_t capacity) {
    Entries evicted;
    const std::scoped_lock lock(mutex_);
    capacity_ = capacity;
    evict_into(evicted);
  }

 private:
  using Entries = std::list<std::pair<Key, Value>>;

  void publish(const Key& key, const Value& value) {
    // Declared first, so that the value is destroyed after the lock has been let go.
    Entries evicted;
    const std::scoped_lock lock(mutex_);
    pending_.erase(key);
    recent_.emplace_front(key, value);
    places_.emplace(key, recent_.begin());
    evict_into(evicted);
  }

  void evict_into(Entries& evicted) {
    while (recent_.size() > capacity_) {
      places_.erase(recent_.back().first);
      evicted.splice(evicted.end(), recent_, std::prev(recent_.end()));
    }
  }

  std::size_t capacity_;
  mutable std::mutex mutex_;
  Entries recent_;  ///< The latest first.
  std::map<Key, typename Entries::iterator> places_;
  std::map<Key, std::shared_future<Value>> pending_;
};

}  // namespace kiln::cache
