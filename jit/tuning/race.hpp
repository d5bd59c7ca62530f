// Picks a winner from noisy times.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace kiln::detail {

struct RaceResult {
  std::vector<double> seconds;  ///< Each contender's median.
  std::size_t winner = 0;
};

/// The contenders take turns. The first wins unless another is clearly faster.
RaceResult race(std::size_t contenders, const std::function<double(std::size_t)>& seconds_of);

}  // namespace kiln::detail
