#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kiln::cache {

/// Spares each write to a large cache from listing it. The file's *length* is the number of blocks
/// in use, so appending adds to it atomically, with no lock. It is only a hint.
class Tally {
 public:
  explicit Tally(const std::string& folder) : path_(folder + "/.kiln-tally") {}

  /// The new count. Nothing if no tally is kept, or it can't be added to.
  std::optional<std::uint64_t> add(std::uint64_t blocks) const;
  std::uint64_t count() const;
  void set(std::uint64_t blocks) const;
  void remove() const;

 private:
  std::string path_;
};

}  // namespace kiln::cache
