// The cache on disk: one checksummed file for each entry, published by rename. It takes no lock, so
// any number of threads and processes may share a folder, and be killed at any moment.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cache/key.hpp"
#include "cache/upkeep.hpp"
#include "kiln/options.hpp"

namespace kiln::cache {

/// No method throws for what the disk does: a cache that fails only makes things slower.
class DiskStore {
 public:
  /// With an empty `folder` it holds only what the seeds do.
  explicit DiskStore(std::string folder,
                     std::uint64_t limit = std::numeric_limits<std::uint64_t>::max(),
                     std::vector<std::filesystem::path> seeds = {})
      : folder_(std::move(folder)), limit_(limit), seeds_(std::move(seeds)) {}

  /// From a result of kiln::options().
  static DiskStore of(const Options& all) {
    return DiskStore(*all.cache_dir, *all.cache_size, *all.cache_seeds);
  }

  /// Whether there is a file for `key`. It may still turn out to be damaged.
  bool contains(const Key& key) const;

  /// From the folder, else a seed. Nothing if the entry is missing, damaged, or of another version.
  std::optional<std::string> read(const Key& key) const;

  /// Counts as a use, as `read` does.
  void touch(const Key& key) const;

  /// Evicts to stay within the limit. If the entry can't be written, warns once for the folder.
  void write(const Key& key, std::string_view payload, const KeysInUse& in_use = {}) const;

 private:
  std::string folder_;
  std::uint64_t limit_;
  std::vector<std::filesystem::path> seeds_;
};

}  // namespace kiln::cache
