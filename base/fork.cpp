#include "base/fork.hpp"

#include <pthread.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "base/error.hpp"

namespace kiln {
namespace {

/// On a cache line of its own.
struct alignas(64) ThreadMark {
  std::atomic<int> depth = 0;
  bool taken = false;
};

thread_local ThreadMark* own_mark = nullptr;
std::atomic<bool> forked_amid_work = false;

class ForkHandlers {
 public:
  static ForkHandlers& get() {
    static auto* const instance = new ForkHandlers;
    return *instance;
  }

  /// It is given back when the thread ends.
  ThreadMark& take_mark() {
    const std::scoped_lock lock(mutex_);
    const auto spare = std::ranges::find(marks_, false, &ThreadMark::taken);
    ThreadMark& mark = spare != marks_.end() ? *spare : marks_.emplace_back();
    mark.taken = true;
    pthread_setspecific(key_, &mark);
    return mark;
  }

  void add(std::mutex& mutex) {
    const std::scoped_lock lock(mutex_);
    held_across_.push_back(&mutex);
  }

  void remove(std::mutex& mutex) {
    const std::scoped_lock lock(mutex_);
    std::erase(held_across_, &mutex);
  }

 private:
  ForkHandlers() {
    pthread_key_create(&key_, [](void* mark) {
      const std::scoped_lock lock(get().mutex_);
      static_cast<ThreadMark*>(mark)->taken = false;
      own_mark = nullptr;
    });
    pthread_atfork([] { get().lock_all(); }, [] { get().unlock_all(); },
                   [] { get().start_child(); });
  }

  void lock_all() {
    mutex_.lock();
    std::ranges::for_each(held_across_, &std::mutex::lock);
  }

  void unlock_all() {
    std::ranges::for_each(held_across_, &std::mutex::unlock);
    mutex_.unlock();
  }

  void start_child() {
    ++ForkWatch::generation;
    for (const ThreadMark& mark : marks_) {
      if (&mark != own_mark && mark.depth > 0) {
        forked_amid_work = true;
      }
    }
    unlock_all();
  }

  pthread_key_t key_ = {};
  std::mutex mutex_;
  std::deque<ThreadMark> marks_;
  std::vector<std::mutex*> held_across_;
};

std::atomic<int>& own_depth() {
  if (forked_amid_work.load(std::memory_order_relaxed)) [[unlikely]] {
    fail(ErrorKind::unavailable,
         "this process was forked while another thread was inside Kiln, so it can't use Kiln; fork "
         "while no call is under way, or start the child with exec");
  }
  if (own_mark == nullptr) [[unlikely]] {
    own_mark = &ForkHandlers::get().take_mark();
  }
  return own_mark->depth;
}

}  // namespace

ForkWatch::ForkWatch() : born_(generation) {
  ForkHandlers::get();
}

void ForkWatch::refuse(std::string_view driver) {
  fail(ErrorKind::unavailable,
       "this process was forked after its parent had started {}, which does not work in a child; "
       "fork before the first use of a GPU, or start the child with exec",
       driver);
}

Activity::Activity() : depth_(own_depth()) {
  depth_.store(depth_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  // The mark must be in memory before any lock that follows is.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

ForkProofMutex::ForkProofMutex() {
  ForkHandlers::get().add(*this);
}

ForkProofMutex::~ForkProofMutex() {
  ForkHandlers::get().remove(*this);
}

}  // namespace kiln
