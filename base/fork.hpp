// What a child may do after `fork`. It has only the thread that forked, so a lock that another
// thread held stays held for ever, and no GPU's driver works. Kiln then says so, and does not hang.
#pragma once

#include <atomic>
#include <mutex>
#include <string_view>

namespace kiln {

/// Tells the process that made it from that process's children.
class ForkWatch {
 public:
  ForkWatch();

  bool is_in_child() const { return generation.load(std::memory_order_relaxed) != born_; }

  /// Throws in a child. `driver` names what was started when the watch was made.
  void check(std::string_view driver) const {
    if (is_in_child()) [[unlikely]] {
      refuse(driver);
    }
  }

  /// How many forks lie between the first process and this one.
  static inline std::atomic<unsigned> generation = 0;

 private:
  [[noreturn]] static void refuse(std::string_view driver);

  unsigned born_;
};

/// Marks a thread as inside Kiln, where it may hold locks for long. In a child that was forked
/// while another thread was so marked, making one throws. It touches nothing that threads share.
class Activity {
 public:
  Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity() {
    depth_.store(depth_.load(std::memory_order_relaxed) - 1, std::memory_order_release);
  }

 private:
  std::atomic<int>& depth_;
};

/// For destructors, which can't throw: `fork` waits until it is free. No other may be taken, and
/// nothing waited for, while one is held.
class ForkProofMutex : public std::mutex {
 public:
  ForkProofMutex();
  ForkProofMutex(const ForkProofMutex&) = delete;
  ForkProofMutex& operator=(const ForkProofMutex&) = delete;
  ~ForkProofMutex();
};

}  // namespace kiln
