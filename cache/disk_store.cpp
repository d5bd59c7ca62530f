#include "cache/disk_store.hpp"

#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "kiln/options.hpp"

namespace kiln::cache {
namespace {

// An entry is kMagic, a checksum, and the payload. The version is also in the folder's name, so
// that two releases of Kiln can share a cache.
constexpr std::string_view kMagic = "kiln-v1\n";
constexpr std::string_view kEntriesFolder = "v1";
constexpr std::size_t kHeaderBytes = kMagic.size() + sizeof(Key::digest);
constexpr std::size_t kMaxEntryBytes = std::size_t{1} << 30;

/// It covers the key too, so an entry that has been put under another's name is a miss.
Key checksum(const Key& key, std::string_view payload) {
  return Key::of(std::array{key.bytes(), payload});
}

std::string read_entry(const std::string& path, const Key& key) {
  const InputFile file(path);
  const std::string header = file.read(0, kHeaderBytes);
  if (header.starts_with(kMagic) && file.size() <= kMaxEntryBytes) {
    std::string payload = file.read(kHeaderBytes, file.size());
    if (header.substr(kMagic.size()) == checksum(key, payload).bytes()) {
      return payload;
    }
  }
  fail(ErrorKind::io, "{}: the entry is damaged", path);
}

}  // namespace

DiskStore DiskStore::from_environment() {
  const std::string folder = *options().cache_dir;
  return DiskStore(folder.empty() ? std::nullopt : std::optional(folder));
}

std::string DiskStore::entries_folder() const {
  return fmt::format("{}/{}", folder_.value_or(""), kEntriesFolder);
}

std::string DiskStore::path_of(const Key& key) const {
  return fmt::format("{}/{}", entries_folder(), key.hex());
}

bool DiskStore::contains(const Key& key) const {
  return folder_ && access(path_of(key).c_str(), F_OK) == 0;
}

std::optional<std::string> DiskStore::read(const Key& key) const {
  // An ordinary miss must not throw: a process's first exception can take a millisecond.
  if (!contains(key)) {
    return std::nullopt;
  }
  try {
    return read_entry(path_of(key), key);
  } catch (const Error& error) {
    logging::info("ignoring a cache entry: {}", error.what());
    return std::nullopt;
  }
}

void DiskStore::write(const Key& key, std::string_view payload) const {
  if (!folder_) {
    logging::warn_once(
        "cache",
        "kernels are not being cached on disk: none of KILN_CACHE_DIR, XDG_CACHE_HOME "
        "and HOME is set");
    return;
  }
  try {
    if (access(entries_folder().c_str(), F_OK) != 0) {
      make_folders(entries_folder(), 0700);
    }
    const Key sum = checksum(key, payload);
    // No wait for the disk: an entry that a power cut tears fails its checksum.
    write_file(path_of(key), std::array{kMagic, sum.bytes(), payload},
               {.permissions = 0600, .durable = false});
  } catch (const Error& error) {
    logging::warn_once(
        "cache " + *folder_,
        "kernels are not being cached on disk ({}); KILN_CACHE_DIR chooses the folder",
        error.what());
  }
}

}  // namespace kiln::cache
