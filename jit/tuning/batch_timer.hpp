// Times a batch of calls as a real program meets them: with the host ahead of the device.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "kiln/tensor.hpp"

namespace kiln::detail {

class BatchTimer {
 public:
  static constexpr std::int64_t kMostCalls = 32;

  explicit BatchTimer(Stream stream);

  /// How many calls make a batch, if one takes `seconds`.
  static std::int64_t calls_for(double seconds);

  /// How many copies of data of this size to take turns among, so that none is still cached.
  std::int64_t copies_for(std::int64_t bytes) const;

  /// The device's time for each of `calls` runs of `call`, which makes `launches` launches.
  double seconds_per_call(std::int64_t calls, std::int64_t launches,
                          const std::function<void()>& call);

 private:
  /// Gives the device about this much other work, which also empties its cache.
  void keep_busy(double seconds);

  Stream stream_;
  std::int64_t room_;              ///< The bytes that copies may take.
  std::optional<Tensor> ballast_;  ///< Only where work is queued.
  double seconds_per_ballast_ = 1;
  double host_seconds_per_launch_ = 0;
};

}  // namespace kiln::detail
