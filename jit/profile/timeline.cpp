#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

#include "jit/profile/figures.hpp"

namespace kiln::profiling {
namespace {

constexpr std::size_t kMostBars = 2000;
constexpr double kLaneLeft = 170;
constexpr double kLaneWidth = 870;
constexpr int kLanePitch = 40;

/// 1, 2 or 5 times a power of ten, which gives at most ten ticks.
double tick_step(double span) {
  const double power = std::pow(10, std::floor(std::log10(span)) - 1);
  const double steps = span / power;
  return power * (steps <= 20 ? 2 : steps <= 50 ? 5 : 10);
}

}  // namespace

std::string timeline(const Profile& profile, const std::vector<KernelSummary>& kernels) {
  const auto shown = std::span(profile.launches).last(std::min(profile.launches.size(), kMostBars));
  if (shown.empty()) {
    return {};
  }
  const double start = std::ranges::min(shown, {}, &ProfiledLaunch::start).start;
  double span = 1e-6;
  std::map<std::pair<std::string, int>, int> lanes;
  for (const ProfiledLaunch& launch : shown) {
    span = std::max(span, launch.start + launch.seconds - start);
    lanes.try_emplace({launch.device, launch.stream}, lanes.size());
  }
  const double scale = kLaneWidth / span;
  const int height = static_cast<int>(lanes.size()) * kLanePitch;
  const double step = tick_step(span);
  std::string svg;
  for (int tick = 0; tick * step <= span; ++tick) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} 0V{1}"/><text class="faint centred" x="{0:.1f}" y="{2}">{3}</text>)",
        kLaneLeft + tick * step * scale, height, height + 16,
        tick == 0 ? "0" : time_text(tick * step));
  }
  for (const auto& [lane, number] : lanes) {
    svg +=
        fmt::format(R"(<text x="4" y="{}">{}, stream {}</text>)",
                    number * kLanePitch + kLanePitch / 2 + 4, escape_html(lane.first), lane.second);
  }
  for (const ProfiledLaunch& launch : shown) {
    svg += fmt::format(
        R"(<rect class="bar {}" x="{:.2f}" y="{}" width="{:.2f}" height="28"><title>{}</title></rect>)",
        colour_of(launch, kernels), kLaneLeft + (launch.start - start) * scale,
        lanes.at({launch.device, launch.stream}) * kLanePitch + 6,
        std::max(launch.seconds * scale - 0.5, 0.5), tooltip_of(launch));
  }
  return fmt::format(
      R"(<svg class="timeline" viewBox="0 0 1080 {}" role="img">{}</svg>{})", height + 24, svg,
      shown.size() < profile.launches.size()
          ? fmt::format("<p>The last {} launches; the trace has all.</p>", shown.size())
          : "");
}

}  // namespace kiln::profiling
