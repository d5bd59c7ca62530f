// The outside of a .kpack: numbered, compressed parts under one checksum. Numbers are
// little-endian.
//
//   "KILNPACK" | version: u32 | parts: u32 | BLAKE2b-256 of all else | each part's length: u64 |
//   each part, as a zstd frame
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cache/key.hpp"

namespace kiln::cache {

inline constexpr std::uint32_t kBundleVersion = 1;

/// Throws if `text`, which was given as a program's source, is a bundle.
void check_is_not_bundle(std::string_view text, std::string_view name);

class BundleWriter {
 public:
  /// The part's number. Equal parts are stored once.
  int add(std::string_view part);

  /// The file, with `index` as its last part.
  std::string finish(std::string_view index) &&;

 private:
  std::vector<std::string> frames_;
  std::map<Key, int> numbers_;
};

/// Every failure is an ErrorKind::io that starts with the bundle's name.
class BundleFile {
 public:
  /// Checks the version and the checksum.
  BundleFile(std::string bytes, std::string name);
  BundleFile(const BundleFile&) = delete;
  BundleFile& operator=(const BundleFile&) = delete;

  const std::string& name() const { return name_; }
  std::size_t size() const { return bytes_.size(); }

  std::string part(int number) const;
  std::string index() const { return part(static_cast<int>(frames_.size()) - 1); }

  [[noreturn]] void damaged(std::string_view why) const;

 private:
  std::string bytes_;
  std::string name_;
  std::vector<std::string_view> frames_;
};

}  // namespace kiln::cache
