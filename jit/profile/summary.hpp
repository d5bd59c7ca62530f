// A profile by kernel, and its figures as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "kiln/profile.hpp"

namespace kiln::profiling {

/// The launches of one kernel at one place in one function, at one size.
struct KernelSummary {
  ProfiledLaunch typical;  ///< The one that took the median time.
  std::int64_t launches = 0;
  double total_seconds = 0;
  double share_of_time = 0;
};

/// What the launches of one summary have in common.
inline auto identity_of(const ProfiledLaunch& launch) {
  return std::tie(launch.device, launch.function, launch.kernel, launch.computes, launch.schedule,
                  launch.reads, launch.writes, launch.bytes, launch.operations);
}

/// From the one that took longest in all.
std::vector<KernelSummary> summarise(const Profile& profile);

/// Whether arithmetic, rather than memory, is what the ceiling holds it to.
bool is_bound_by_arithmetic(const ProfiledLaunch& launch);

/// The heading, and then a row for each kernel. The last column is long text.
std::vector<std::vector<std::string>> summary_table(const std::vector<KernelSummary>& kernels);

/// Sentences on the totals, the ceilings, compiling and what was left out.
std::vector<std::string> summary_notes(const Profile& profile);

/// "12.3 us".
std::string time_text(double seconds);

/// "1.23 G", to go before a unit.
std::string with_prefix(double value);

}  // namespace kiln::profiling
