// Measuring, checking and trimming a cache's folder. Only what Kiln wrote in `v1` is ever deleted,
// and nothing takes a lock, so all of it is safe while other processes use the cache.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "cache/key.hpp"

namespace kiln::cache {

/// Sizes are rounded up to whole blocks of 4 KiB, as a disk stores them.
struct Usage {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
};

struct Verdict {
  std::uint64_t sound = 0;
  std::vector<std::string> faults;  ///< A line for each bad entry, which starts with its path.
};

/// The entries to keep if any can be. It is asked only when some must go.
using KeysInUse = std::function<std::set<Key>()>;

/// All but `note_write` throw ErrorKind::io if the folder can't be read or a file can't be deleted.
/// A folder that is not there is an empty cache.
class Upkeep {
 public:
  explicit Upkeep(const std::string& cache_folder);

  Usage measure() const;
  Verdict verify() const;

  /// Removes damaged entries, what killed writers left, and then the entries that were used
  /// longest ago until the rest fit in `limit`. Returns what went.
  Usage prune(std::uint64_t limit) const;
  Usage clear() const;

  /// If the disk has no room for `bytes`, removes a tenth of the cache, or `bytes` if that is more.
  /// The cache may not be to blame, so what was used in the last hour stays.
  void make_room(std::uint64_t bytes, const KeysInUse& in_use) const;

  /// Counts a file of `bytes` that has just been published, and evicts if `limit` is passed.
  void note_write(std::uint64_t bytes, std::uint64_t limit, const KeysInUse& in_use) const;

 private:
  std::string folder_;
};

}  // namespace kiln::cache
