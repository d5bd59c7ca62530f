#include "jit/tuning/stopwatch.hpp"

#include <algorithm>
#include <chrono>

#include "base/arithmetic.hpp"

namespace kiln::detail {
namespace {

constexpr double kBatchSeconds = 2e-3;
constexpr std::int64_t kMostCallsInBatch = 32;

// Twice the largest last-level cache among the supported cards.
constexpr std::int64_t kRotatedBytes = std::int64_t{512} << 20;
constexpr std::int64_t kMostBallastCopies = 64;

// From 1 to `most`, even if `each` was too short to measure.
std::int64_t count_within(double seconds, double each, std::int64_t most) {
  return seconds >= each * static_cast<double>(most)
             ? most
             : 1 + static_cast<std::int64_t>(seconds / each);
}

}  // namespace

Stopwatch::Stopwatch(const ScratchCall& original, const Executable& typical)
    : stream_(original.stream()), copies_({original.clone()}) {
  const runtime::Device& device = typical.device();
  const auto room = static_cast<std::int64_t>(device.memory_bytes() / 8);
  if (device.target().is_gpu() && !device.target().emulated) {
    ballast_ = Tensor::empty({std::min(kRotatedBytes, room)}, u8, stream_.device());
    keep_busy(0);
    const Event start = stream_.record();
    keep_busy(0);
    seconds_per_ballast_ = stream_.record().seconds_since(start);
  }
  seconds_per_call(typical);  // The first pays for what is loaded and allocated lazily.
  calls_ = count_within(kBatchSeconds, seconds_per_call(typical), kMostCallsInBatch);

  const std::int64_t bytes = std::max<std::int64_t>(original.bytes(), 1);
  const std::int64_t wanted =
      std::min({ceil_div(kRotatedBytes, bytes), room / bytes, kMostCallsInBatch});
  while (std::ssize(copies_) < wanted) {
    copies_.push_back(original.clone());
  }
}

double Stopwatch::seconds_per_call(const Executable& executable) {
  // A kernel may be quicker than its launch, so the whole batch is queued before the first starts.
  const auto launches = static_cast<double>(calls_ * std::ssize(executable.plan().launches));
  keep_busy(2 * launches * host_seconds_per_launch_);
  const auto host_start = std::chrono::steady_clock::now();
  const Event start = stream_.record();
  for (std::int64_t call = 0; call < calls_; ++call) {
    copies_[next_++ % copies_.size()].launch(executable);
  }
  const Event end = stream_.record();
  const std::chrono::duration<double> queueing = std::chrono::steady_clock::now() - host_start;
  host_seconds_per_launch_ = queueing.count() / std::max(launches, 1.0);
  stream_.synchronize();
  return end.seconds_since(start) / static_cast<double>(calls_);
}

void Stopwatch::keep_busy(double seconds) {
  if (!ballast_) {
    return;
  }
  auto* memory = static_cast<std::byte*>(ballast_->data());
  const std::int64_t half = ballast_->size() / 2;
  const std::int64_t copies = count_within(seconds, seconds_per_ballast_, kMostBallastCopies);
  for (std::int64_t copy = 0; copy < copies; ++copy) {
    runtime::Access::of(stream_)->copy_on_device(memory + half, memory, half);
  }
}

}  // namespace kiln::detail
