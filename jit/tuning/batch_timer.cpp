#include "jit/tuning/batch_timer.hpp"

#include <algorithm>
#include <chrono>

#include "base/arithmetic.hpp"
#include "runtime/access.hpp"

namespace kiln::detail {
namespace {

constexpr double kBatchSeconds = 2e-3;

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

BatchTimer::BatchTimer(Stream stream) : stream_(std::move(stream)) {
  const runtime::Device& device = runtime::Access::of(stream_)->device();
  room_ = static_cast<std::int64_t>(device.memory_bytes() / 8);
  if (device.target().is_gpu() && !device.target().emulated) {
    ballast_ = Tensor::empty({std::min(kRotatedBytes, room_)}, u8, stream_.device());
    keep_busy(0);
    const Event start = stream_.record();
    keep_busy(0);
    seconds_per_ballast_ = stream_.record().seconds_since(start);
  }
}

std::int64_t BatchTimer::calls_for(double seconds) {
  return count_within(kBatchSeconds, seconds, kMostCalls);
}

std::int64_t BatchTimer::copies_for(std::int64_t bytes) const {
  bytes = std::max<std::int64_t>(bytes, 1);
  return std::clamp<std::int64_t>(std::min(ceil_div(kRotatedBytes, bytes), room_ / bytes), 1,
                                  kMostCalls);
}

double BatchTimer::seconds_per_call(std::int64_t calls, std::int64_t launches,
                                    const std::function<void()>& call) {
  // A kernel may be quicker than its launch, so the whole batch is queued before the first starts.
  const auto all_launches = static_cast<double>(calls * launches);
  keep_busy(2 * all_launches * host_seconds_per_launch_);
  const auto host_start = std::chrono::steady_clock::now();
  const Event start = stream_.record();
  for (std::int64_t done = 0; done < calls; ++done) {
    call();
  }
  const Event end = stream_.record();
  const std::chrono::duration<double> queueing = std::chrono::steady_clock::now() - host_start;
  host_seconds_per_launch_ = queueing.count() / std::max(all_launches, 1.0);
  stream_.synchronize();
  return end.seconds_since(start) / static_cast<double>(calls);
}

void BatchTimer::keep_busy(double seconds) {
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
