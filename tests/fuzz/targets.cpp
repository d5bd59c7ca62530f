#include "tests/fuzz/targets.hpp"

#include <array>
#include <filesystem>

#include "kiln/error.hpp"
#include "kiln/options.hpp"

namespace kiln::fuzz {

std::span<const FuzzTarget* const> all_targets() {
  static constexpr std::array kAll = {&kText,       &kNpy,        &kSafetensors, &kBundle,
                                      &kCacheEntry, &kCodeObject, &kService,     &kRecord};
  return kAll;
}

bool accepts(const FuzzTarget& target, std::string_view input) {
  try {
    target.parse(input);
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::internal && !target.forges_checksum) {
      throw;
    }
    return false;
  }
}

void isolate_process() {
  set_options({.cache_dir = "",
               .cache_seeds = std::vector<std::filesystem::path>(),
               .tuning_dir = "",
               .remote_cache = "",
               .server = "",
               .record = "",
               .log = LogLevel::off,
               .no_compile = true});
}

}  // namespace kiln::fuzz
