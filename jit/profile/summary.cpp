#include "jit/profile/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace kiln {
namespace profiling {
namespace {

double least_seconds(std::int64_t count, double rate) {
  return rate > 0 ? static_cast<double>(count) / rate : 0;
}

std::string rate_text(std::int64_t count, double seconds, const char* unit) {
  return count > 0 && seconds > 0 ? with_prefix(static_cast<double>(count) / seconds) + unit : "-";
}

std::string share_text(const ProfiledLaunch& launch) {
  const double share = launch.share_of_ceiling();
  return share > 0 ? fmt::format("{:.0f}% {}", share * 100,
                                 is_bound_by_arithmetic(launch) ? "compute" : "memory")
                   : "-";
}

}  // namespace

std::vector<KernelSummary> summarise(const Profile& profile) {
  std::map<decltype(identity_of(profile.launches.front())), std::vector<const ProfiledLaunch*>>
      alike;
  double total = 0;
  for (const ProfiledLaunch& launch : profile.launches) {
    alike[identity_of(launch)].push_back(&launch);
    total += launch.seconds;
  }
  std::vector<KernelSummary> kernels;
  for (auto& [key, launches] : alike) {
    std::ranges::sort(launches, {}, &ProfiledLaunch::seconds);
    KernelSummary kernel = {*launches[launches.size() / 2], std::ssize(launches)};
    for (const ProfiledLaunch* launch : launches) {
      kernel.total_seconds += launch->seconds;
    }
    kernel.share_of_time = total > 0 ? kernel.total_seconds / total : 0;
    kernels.push_back(std::move(kernel));
  }
  std::ranges::stable_sort(kernels, std::greater(), &KernelSummary::total_seconds);
  return kernels;
}

bool is_bound_by_arithmetic(const ProfiledLaunch& launch) {
  return least_seconds(launch.operations, launch.ceiling.operations_per_second) >
         least_seconds(launch.bytes, launch.ceiling.bytes_per_second);
}

std::vector<std::vector<std::string>> summary_table(const std::vector<KernelSummary>& kernels) {
  std::vector<std::vector<std::string>> rows = {{"kernel", "launches", "median", "of time", "bytes",
                                                 "bytes/s", "ops", "ops/s", "of ceiling",
                                                 "registers", "computes"}};
  for (const KernelSummary& kernel : kernels) {
    const ProfiledLaunch& launch = kernel.typical;
    rows.push_back({launch.kernel, std::to_string(kernel.launches), time_text(launch.seconds),
                    fmt::format("{:.1f}%", kernel.share_of_time * 100),
                    rate_text(launch.bytes, 1, "B"), rate_text(launch.bytes, launch.seconds, "B/s"),
                    rate_text(launch.operations, 1, "op"),
                    rate_text(launch.operations, launch.seconds, "op/s"), share_text(launch),
                    launch.registers > 0 ? std::to_string(launch.registers) : "-",
                    fmt::format("{}: {}", launch.function, launch.computes)});
  }
  return rows;
}

std::vector<std::string> summary_notes(const Profile& profile) {
  double running = 0;
  std::map<std::string, std::pair<Ceiling, std::set<double>>> ceilings;
  for (const ProfiledLaunch& launch : profile.launches) {
    running += launch.seconds;
    ceilings[launch.device].first = launch.ceiling;
    ceilings[launch.device].second.insert(launch.ceiling.operations_per_second);
  }
  std::vector<std::string> notes = {
      fmt::format("Launches: {}, which took {}.", profile.launches.size(), time_text(running))};
  for (const auto& [device, known] : ceilings) {
    const auto& [ceiling, peaks] = known;
    std::string rates;
    for (const double peak : peaks) {
      rates += peak > 0 ? fmt::format(", {}op/s", with_prefix(peak)) : "";
    }
    notes.push_back(ceiling.bytes_per_second > 0
                        ? fmt::format("Ceiling of {}, {}: {}B/s{}.", device,
                                      ceiling.measured ? "as measured" : "from its clocks",
                                      with_prefix(ceiling.bytes_per_second), rates)
                        : fmt::format("No ceiling is known for {}.", device));
  }
  double compiling = 0;
  for (const Profile::Compilation& compilation : profile.compilations) {
    compiling += compilation.event.seconds;
  }
  if (!profile.compilations.empty()) {
    notes.push_back(fmt::format("Compilations: {}, which took {}.", profile.compilations.size(),
                                time_text(compiling)));
  }
  if (profile.omitted > 0) {
    notes.push_back(
        fmt::format("Launches left out, as captured or too many: {}.", profile.omitted));
  }
  return notes;
}

std::string time_text(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.1f} us", seconds * 1e6)
         : seconds < 1  ? fmt::format("{:.2f} ms", seconds * 1e3)
                        : fmt::format("{:.2f} s", seconds);
}

std::string with_prefix(double value) {
  constexpr std::array kPrefixes = {"", "k", "M", "G", "T", "P", "E"};
  std::size_t power = 0;
  for (; value >= 999.5 && power + 1 < kPrefixes.size(); ++power) {
    value /= 1000;
  }
  return fmt::format("{:.3g} {}", value, kPrefixes[power]);
}

}  // namespace profiling

double ProfiledLaunch::share_of_ceiling() const {
  const double least =
      std::max(profiling::least_seconds(bytes, ceiling.bytes_per_second),
               profiling::least_seconds(operations, ceiling.operations_per_second));
  return seconds > 0 ? least / seconds : 0;
}

std::string Profile::to_text() const {
  const auto rows = profiling::summary_table(profiling::summarise(*this));
  std::vector<std::size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    std::ranges::transform(
        row, widths, widths.begin(),
        [](const std::string& cell, std::size_t width) { return std::max(cell.size(), width); });
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    text += fmt::format("{:<{}}", row.front(), widths.front());
    for (std::size_t column = 1; column + 1 < row.size(); ++column) {
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text += fmt::format("  {}\n", row.back());
  }
  for (const std::string& note : profiling::summary_notes(*this)) {
    text += note + '\n';
  }
  return text;
}

}  // namespace kiln
