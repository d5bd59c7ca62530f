// Where launches meet the profiler and NVTX.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/plan.hpp"
#include "runtime/device.hpp"

namespace kiln::profiling {

/// The running profilers, and one more if a tool such as Nsight Systems wants NVTX ranges.
extern std::atomic<int> watchers;

/// All that a warm call pays while nothing watches.
inline bool is_watched() {
  return watchers.load(std::memory_order_relaxed) != 0;
}

/// One call, whose launches are made through it.
class WatchedCall {
 public:
  explicit WatchedCall(const std::string& function);
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;
  ~WatchedCall();

  struct Launch {
    runtime::Stream& stream;
    const runtime::Kernel& kernel;
    const runtime::LaunchShape& shape;
    std::span<const std::byte> arguments;
  };

  /// A tensor that a custom kernel is given.
  struct Operand {
    std::string name;
    std::int64_t bytes = 0;
    bool written = false;
  };

  void launch(const Launch& launch, const plan::Plan& plan, const plan::Work& work,
              std::span<const std::int64_t> symbols) const;
  void launch(const Launch& launch, std::span<const Operand> operands) const;

 private:
  const std::string& function_;
  std::int64_t number_;
};

}  // namespace kiln::profiling
