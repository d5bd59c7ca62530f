#include <fmt/core.h>

#include <filesystem>

#include "base/byte_size.hpp"
#include "base/error.hpp"
#include "base/options.hpp"
#include "cache/upkeep.hpp"
#include "tools/command/subcommands.hpp"

namespace kiln::command {
namespace {

std::string count_entries(std::uint64_t count) {
  return fmt::format("{} {}", count, count == 1 ? "entry" : "entries");
}

std::string describe_usage(const cache::Usage& usage) {
  return fmt::format("{}, {}", count_entries(usage.entries), format_byte_size(usage.bytes));
}

std::uint64_t count_tuning_results(const std::filesystem::path& folder) {
  std::uint64_t count = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    count += next->path().extension() == ".json" ? 1 : 0;
  }
  return count;
}

void report_stats(const kiln::Options& all, const cache::Usage& usage, Report& report) {
  report.text += fmt::format("folder  {}\nholds   {} of {}\n", all.cache_dir->string(),
                             describe_usage(usage), format_byte_size(*all.cache_size));
  report.json["seeds"] = Json::array();
  for (const std::filesystem::path& seed : *all.cache_seeds) {
    const cache::Usage held = cache::Upkeep(seed).measure();
    report.text += fmt::format("seed    {}: {}\n", seed.string(), describe_usage(held));
    report.json["seeds"].push_back(
        {{"folder", seed.string()}, {"entries", held.entries}, {"bytes", held.bytes}});
  }
}

void report_verdict(const cache::Verdict& verdict, Report& report) {
  for (const std::string& fault : verdict.faults) {
    report.text += fault + '\n';
  }
  report.text += fmt::format("{} sound, {} damaged\n", verdict.sound, verdict.faults.size());
  report.json["sound"] = verdict.sound;
  report.json["damaged"] = verdict.faults;
  if (!verdict.faults.empty()) {
    report.failure =
        "a damaged entry is never used, and is replaced when it is next needed; `kiln cache prune` "
        "removes them now";
  }
}

}  // namespace

Report keep_cache(const Options& options) {
  // A size that is misspelt must not prune to the default.
  check_option_variables();
  const kiln::Options all = kiln::options();
  if (all.cache_dir->empty()) {
    fail(ErrorKind::io,
         "there is no cache: none of KILN_CACHE_DIR, XDG_CACHE_HOME and HOME is set");
  }
  const cache::Upkeep upkeep(*all.cache_dir);
  const std::string& action = options.cache_action;
  Report report = {.json = {{"folder", all.cache_dir->string()}, {"limit", *all.cache_size}}};
  if (action == "prune" || action == "clear") {
    const cache::Usage removed = action == "clear"
                                     ? upkeep.clear()
                                     : upkeep.prune(options.cache_size.value_or(*all.cache_size));
    report.text += fmt::format("removed {}\n", describe_usage(removed));
    report.json["removed"] = {{"entries", removed.entries}, {"bytes", removed.bytes}};
  }
  const cache::Usage usage = upkeep.measure();
  report.json["entries"] = usage.entries;
  report.json["bytes"] = usage.bytes;
  if (action == "verify") {
    report_verdict(upkeep.verify(), report);
    return report;
  }
  report_stats(all, usage, report);
  const std::uint64_t tuned = count_tuning_results(*all.tuning_dir);
  report.json["tuning"] = {{"folder", all.tuning_dir->string()}, {"results", tuned}};
  if (tuned > 0) {
    report.text += fmt::format("tuning  {} kept in {}; Kiln never deletes these\n", tuned,
                               all.tuning_dir->string());
  }
  return report;
}

}  // namespace kiln::command
