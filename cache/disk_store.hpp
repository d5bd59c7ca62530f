// The cache on disk: one checksummed file for each entry, published by rename. It takes no lock, so
// any number of threads and processes may share a folder, and be killed at any moment.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cache/key.hpp"

namespace kiln::cache {

/// No method throws for what the disk does: a cache that fails only makes things slower.
class DiskStore {
 public:
  /// With no folder it holds nothing.
  explicit DiskStore(std::optional<std::string> folder) : folder_(std::move(folder)) {}

  /// In `KILN_CACHE_DIR`, else `$XDG_CACHE_HOME/kiln`, else `$HOME/.cache/kiln`.
  static DiskStore from_environment();

  const std::optional<std::string>& folder() const { return folder_; }

  /// Whether there is a file for `key`. It may still turn out to be damaged.
  bool contains(const Key& key) const;

  /// Nothing if the entry is missing, damaged, or of another version.
  std::optional<std::string> read(const Key& key) const;

  /// If the entry can't be written, warns once for the folder.
  void write(const Key& key, std::string_view payload) const;

 private:
  std::string entries_folder() const;
  std::string path_of(const Key& key) const;

  std::optional<std::string> folder_;
};

}  // namespace kiln::cache
