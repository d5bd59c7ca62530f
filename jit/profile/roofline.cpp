// Operations a second against operations a byte, both on logarithmic axes.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "jit/profile/figures.hpp"

namespace kiln::profiling {
namespace {

constexpr double kPlotLeft = 110;
constexpr double kPlotRight = 1050;
constexpr double kPlotTop = 14;
constexpr double kPlotBottom = 400;

/// Whole powers of ten around some values.
class LogAxis {
 public:
  LogAxis(const std::vector<double>& values, double from, double to)
      : low_(static_cast<int>(std::floor(std::log10(std::ranges::min(values)) - 0.15))),
        high_(static_cast<int>(std::ceil(std::log10(std::ranges::max(values)) + 0.15))),
        from_(from),
        to_(to) {}

  double least() const { return std::pow(10, low_); }
  double most() const { return std::pow(10, high_); }

  double place(double value) const {
    return from_ + (to_ - from_) * (std::log10(value) - low_) / (high_ - low_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int power = low_; power <= high_; ++power) {
      values.push_back(std::pow(10, power));
    }
    return values;
  }

 private:
  int low_;
  int high_;
  double from_;
  double to_;
};

double intensity_of(const ProfiledLaunch& launch) {
  return static_cast<double>(launch.operations) / static_cast<double>(launch.bytes);
}

double speed_of(const ProfiledLaunch& launch) {
  return static_cast<double>(launch.operations) / launch.seconds;
}

std::string grid_of(const LogAxis& x, const LogAxis& y) {
  std::string svg = fmt::format(R"(<text class="centred" x="{}" y="{}">operations a byte</text>)",
                                (kPlotLeft + kPlotRight) / 2, kPlotBottom + 40);
  for (const double tick : x.ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text class="faint centred" x="{0:.1f}" y="{3}">{4:g}</text>)",
        x.place(tick), kPlotTop, kPlotBottom, kPlotBottom + 18, tick);
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text class="faint right" x="{3}" y="{4:.1f}">{5}op/s</text>)",
        kPlotLeft, y.place(tick), kPlotRight, kPlotLeft - 8, y.place(tick) + 4, with_prefix(tick));
  }
  return svg;
}

std::string roof_of(double bandwidth, double peak, const LogAxis& x, const LogAxis& y) {
  const double foot = std::max(x.least(), y.least() / bandwidth);
  return fmt::format(
      R"(<path class="roof" d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}"/><text class="right" x="{}" y="{:.1f}">{}op/s</text>)"
      R"(<text class="right" x="{:.1f}" y="{:.1f}">{}B/s</text>)",
      x.place(foot), y.place(foot * bandwidth), x.place(peak / bandwidth), y.place(peak),
      kPlotRight, kPlotRight - 6, y.place(peak) - 8, with_prefix(peak),
      x.place(peak / bandwidth) - 24, y.place(peak) - 2, with_prefix(bandwidth));
}

/// `numbers` are places in `kernels`.
std::string roofline(const std::vector<std::size_t>& numbers,
                     const std::vector<KernelSummary>& kernels) {
  const double bandwidth = kernels[numbers.front()].typical.ceiling.bytes_per_second;
  std::vector<double> intensities;
  std::vector<double> speeds;
  std::set<double> peaks;
  for (const std::size_t number : numbers) {
    const ProfiledLaunch& launch = kernels[number].typical;
    intensities.push_back(intensity_of(launch));
    speeds.push_back(speed_of(launch));
    if (const double peak = launch.ceiling.operations_per_second; peak > 0 && bandwidth > 0) {
      peaks.insert(peak);
      intensities.push_back(peak / bandwidth);
      speeds.push_back(peak);
    }
  }
  const LogAxis x(intensities, kPlotLeft, kPlotRight);
  const LogAxis y(speeds, kPlotBottom, kPlotTop);
  std::string svg = grid_of(x, y);
  for (const double peak : peaks) {
    svg += roof_of(bandwidth, peak, x, y);
  }
  for (const std::size_t number : std::views::reverse(numbers)) {
    const ProfiledLaunch& launch = kernels[number].typical;
    svg += fmt::format(
        R"(<g class="point {0}"><title>{1}</title><circle cx="{2:.1f}" cy="{3:.1f}" r="10"/>)"
        R"(<text class="centred" x="{2:.1f}" y="{4:.1f}">{5}</text></g>)",
        colour_of(launch, kernels), tooltip_of(launch), x.place(intensity_of(launch)),
        y.place(speed_of(launch)), y.place(speed_of(launch)) + 4, number + 1);
  }
  return fmt::format(R"(<svg class="roofline" viewBox="0 0 1080 {}" role="img">{}</svg>)",
                     kPlotBottom + 50, svg);
}

}  // namespace

std::string rooflines(const std::vector<KernelSummary>& kernels) {
  std::map<std::string, std::vector<std::size_t>> by_device;
  for (std::size_t number = 0; number < kernels.size(); ++number) {
    const ProfiledLaunch& launch = kernels[number].typical;
    if (launch.operations > 0 && launch.bytes > 0 && launch.seconds > 0) {
      by_device[launch.device].push_back(number);
    }
  }
  std::string html;
  for (const auto& [device, numbers] : by_device) {
    html += fmt::format("<h3>{}</h3>\n{}\n", escape_html(device), roofline(numbers, kernels));
  }
  return html.empty() ? "<p>No kernel did arithmetic that Kiln counts.</p>" : html;
}

}  // namespace kiln::profiling
