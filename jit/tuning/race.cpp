#include "jit/tuning/race.hpp"

#include <algorithm>

namespace kiln::detail {
namespace {

constexpr int kHeatRounds = 5;
constexpr int kFinalRounds = 9;
constexpr double kLeastGain = 1.01;

// A contender whose best of two rounds is this many times the leader's stops taking turns.
constexpr int kRoundsForAll = 2;
constexpr double kHopeless = 1.5;

double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  return samples[static_cast<std::size_t>(fraction * static_cast<double>(samples.size() - 1))];
}

double median_of(const std::vector<double>& samples) {
  return quantile(samples, 0.5);
}

std::vector<double> run_heats(std::size_t contenders,
                              const std::function<double(std::size_t)>& seconds_of) {
  std::vector<std::vector<double>> samples(contenders);
  std::vector<double> medians(contenders);
  for (int round = 0; round < kHeatRounds; ++round) {
    const double leader = std::ranges::min(medians);
    for (std::size_t i = 0; i < contenders; ++i) {
      if (round < kRoundsForAll || medians[i] <= kHopeless * leader) {
        samples[i].push_back(seconds_of(i));
        medians[i] = median_of(samples[i]);
      }
    }
  }
  return medians;
}

}  // namespace

RaceResult race(std::size_t contenders, const std::function<double(std::size_t)>& seconds_of) {
  RaceResult result = {.seconds = run_heats(contenders, seconds_of)};
  const std::size_t challenger = std::ranges::min_element(result.seconds) - result.seconds.begin();
  if (challenger == 0) {
    return result;
  }
  // The best of many was partly lucky, so it must win again on fresh samples.
  std::vector<double> holding;
  std::vector<double> challenging;
  for (int round = 0; round < kFinalRounds; ++round) {
    holding.push_back(seconds_of(0));
    challenging.push_back(seconds_of(challenger));
  }
  result.seconds[0] = median_of(holding);
  result.seconds[challenger] = median_of(challenging);
  if (result.seconds[challenger] * kLeastGain < result.seconds[0] &&
      quantile(challenging, 0.75) < quantile(holding, 0.25)) {
    result.winner = challenger;
  }
  return result;
}

}  // namespace kiln::detail
