#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace kiln::service {

/// Does the device's work in order of arrival. So a run and the tensors that it keeps are one step,
/// a fault is put down to the run that caused it, and the CPU has one team of threads, not one for
/// each connection.
class DeviceThread {
 public:
  /// Waits for `task`, and throws what it throws.
  void run(const std::function<void()>& task) {
    std::packaged_task<void()> packaged(std::cref(task));
    std::future<void> done = packaged.get_future();
    {
      const std::scoped_lock lock(mutex_);
      tasks_.push_back(std::move(packaged));
    }
    arrived_.notify_one();
    done.get();
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (arrived_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
      std::packaged_task<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::jthread thread_{[this](const std::stop_token& stop) { serve(stop); }};
};

}  // namespace kiln::service
