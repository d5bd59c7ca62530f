#include "cache/disk_store.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/byte_size.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "cache/entry.hpp"

namespace kiln::cache {
namespace {

std::string entry_path(const std::string& folder, const Key& key) {
  return fmt::format("{}/{}/{}", folder, kEntriesFolder, key.hex());
}

bool has_entry(const std::string& folder, const Key& key) {
  return !folder.empty() && access(entry_path(folder, key).c_str(), F_OK) == 0;
}

std::optional<std::string> read_from(const std::string& folder, const Key& key, Owners owners) {
  // An ordinary miss must not throw: a process's first exception can take a millisecond.
  if (!has_entry(folder, key)) {
    return std::nullopt;
  }
  try {
    return read_entry(entry_path(folder, key), key, owners);
  } catch (const Error& error) {
    logging::info("ignoring a cache entry: {}", error.what());
    return std::nullopt;
  }
}

std::uint64_t write_into(const std::string& folder, const Key& key, std::string_view payload,
                         const KeysInUse& in_use) {
  const std::string entries = fmt::format("{}/{}", folder, kEntriesFolder);
  // The second try is for a cache that was cleared or deleted in the middle of the first, or
  // that has filled its disk before reaching its limit.
  for (int tries = 1;; ++tries) {
    try {
      if (access(entries.c_str(), F_OK) != 0) {
        make_folders(entries, 0700);
      }
      return write_entry(entry_path(folder, key), key, payload);
    } catch (const Error&) {
      if (tries == 2) {
        throw;
      }
      Upkeep(folder).make_room(payload.size(), in_use);
    }
  }
}

}  // namespace

bool DiskStore::contains(const Key& key) const {
  return has_entry(folder_, key) ||
         std::ranges::any_of(seeds_, [&](const auto& seed) { return has_entry(seed, key); });
}

std::optional<std::string> DiskStore::read(const Key& key) const {
  if (std::optional<std::string> payload = read_from(folder_, key, Owners::self)) {
    touch(key);
    return payload;
  }
  for (const std::filesystem::path& seed : seeds_) {
    if (std::optional<std::string> payload = read_from(seed, key, Owners::any)) {
      return payload;
    }
    const bool is_barred = has_entry(seed, key) && access(entry_path(seed, key).c_str(), R_OK) != 0;
    if (is_barred || access((seed / kEntriesFolder).c_str(), X_OK) != 0) {
      logging::warn_once("seed " + seed.string(),
                         "the seed {} is not a cache that this user can read", seed.string());
    }
  }
  return std::nullopt;
}

void DiskStore::touch(const Key& key) const {
  if (!folder_.empty()) {
    touch_entry(entry_path(folder_, key));
  }
}

void DiskStore::write(const Key& key, std::string_view payload, const KeysInUse& in_use) const {
  if (folder_.empty() || limit_ == 0) {
    // Otherwise it was turned off on purpose.
    if (limit_ != 0 && !environment("HOME")) {
      logging::warn_once("cache",
                         "kernels are not being cached on disk: none of KILN_CACHE_DIR, "
                         "XDG_CACHE_HOME and HOME is set");
    }
    return;
  }
  // It would push every other entry out, and then itself.
  if (payload.size() > limit_ - limit_ / 10) {
    logging::warn_once("cache size",
                       "a kernel of {} is too large for a cache of {}; see KILN_CACHE_SIZE",
                       format_byte_size(payload.size()), format_byte_size(limit_));
    return;
  }
  const KeysInUse wanted = [&] {
    std::set<Key> keys = in_use ? in_use() : std::set<Key>();
    keys.insert(key);
    return keys;
  };
  try {
    Upkeep(folder_).note_write(write_into(folder_, key, payload, wanted), limit_, wanted);
  } catch (const Error& error) {
    logging::warn_once(
        "cache " + folder_,
        "kernels are not being cached on disk ({}); KILN_CACHE_DIR chooses the folder",
        error.what());
  }
}

}  // namespace kiln::cache
