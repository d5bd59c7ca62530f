#pragma once

#include <utility>

namespace kiln {

/// A static that is never destroyed, so other threads and other statics' destructors can still use
/// it while the process exits, when the vendor's libraries may be gone.
template <class T>
class Immortal {
 public:
  template <class... Args>
  explicit Immortal(Args&&... args) : value_(new T(std::forward<Args>(args)...)) {}

  Immortal(const Immortal&) = delete;
  Immortal& operator=(const Immortal&) = delete;

  T& operator*() const { return *value_; }
  T* operator->() const { return value_; }

 private:
  T* value_;
};

}  // namespace kiln
