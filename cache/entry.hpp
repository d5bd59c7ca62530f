// One entry's file: a magic line, a checksum, and the payload.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cache/key.hpp"

namespace kiln::cache {

/// The version is also in the folder's name, so that two releases of Kiln can share a cache.
inline constexpr std::string_view kEntryMagic = "kiln-v1\n";
inline constexpr std::string_view kEntriesFolder = "v1";
inline constexpr unsigned kEntryPermissions = 0600;

enum class Owners : std::uint8_t {
  self,  ///< This user or root. Anyone else could have put code of their own there.
  any,   ///< For a folder that the user has named as one to trust.
};

/// The payload. Throws ErrorKind::io, saying why, unless the file is whole, is for `key`, and could
/// have been written only by `owners`.
std::string read_entry(const std::string& path, const Key& key, Owners owners);

/// Whole or not at all. Returns the size of the file.
std::uint64_t write_entry(const std::string& path, const Key& key, std::string_view payload);

/// Records a use, in the time of modification. Few file systems keep the time of access.
void touch_entry(const std::string& path);

}  // namespace kiln::cache
