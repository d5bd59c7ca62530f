#include "jit/tuning/stopwatch.hpp"

namespace kiln::detail {

Stopwatch::Stopwatch(const ScratchCall& original, const Executable& typical)
    : timer_(original.stream()), copies_({original.clone()}) {
  seconds_per_call(typical);  // The first pays for what is loaded and allocated lazily.
  calls_ = BatchTimer::calls_for(seconds_per_call(typical));
  while (std::ssize(copies_) < timer_.copies_for(original.bytes())) {
    copies_.push_back(original.clone());
  }
}

double Stopwatch::seconds_per_call(const Executable& executable) {
  return timer_.seconds_per_call(calls_, std::ssize(executable.plan().launches),
                                 [&] { copies_[next_++ % copies_.size()].launch(executable); });
}

}  // namespace kiln::detail
