#pragma once

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <future>
#include <optional>
#include <thread>
#include <type_traits>

namespace kiln {

/// What `work` returns or throws, or nothing if it takes longer than `limit`. For calls into
/// network libraries, whose own timeouts cover neither looking up a name nor a peer that trickles.
/// `work` must own all that it uses, since it is left to finish by itself. Its thread takes no
/// signal, so a closed socket can't end the host program with SIGPIPE.
template <class Work>
std::optional<std::invoke_result_t<Work>> within(std::chrono::milliseconds limit, Work work) {
  std::packaged_task<std::invoke_result_t<Work>()> task(std::move(work));
  auto result = task.get_future();
  std::thread thread([task = std::move(task)]() mutable {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    task();
  });
  if (result.wait_for(limit) != std::future_status::ready) {
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  return result.get();
}

}  // namespace kiln
