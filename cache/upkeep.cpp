#include "cache/upkeep.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <optional>
#include <system_error>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "cache/entry.hpp"
#include "cache/tally.hpp"

namespace kiln::cache {
namespace {

constexpr std::uint64_t kBlockBytes = 4096;
/// Up to this many files, listing them costs less than a millisecond, and no tally is kept.
constexpr std::size_t kFewFiles = 256;
/// No live writer takes this long.
constexpr std::chrono::minutes kAbandonedAfter(10);
constexpr std::chrono::hours kIdleAfter(1);

std::uint64_t blocks_in(std::uint64_t bytes) {
  return (bytes + kBlockBytes - 1) / kBlockBytes;
}

/// An entry, or the temporary file of a writer that is at work or was killed.
struct OwnFile {
  std::string path;
  std::optional<Key> key;
  std::uint64_t bytes = 0;
  std::chrono::nanoseconds used = {};

  bool is_unused_for(std::chrono::minutes time) const {
    return used + time < std::chrono::system_clock::now().time_since_epoch();
  }

  bool is_abandoned() const { return !key && is_unused_for(kAbandonedAfter); }
};

/// A name is not proof enough. A damaged entry is known by its mode, and one that has been made
/// readable, for a seed, by its first line.
bool is_written_by_kiln(const std::string& path, const struct stat& status) {
  if (!S_ISREG(status.st_mode)) {
    return false;
  }
  if ((status.st_mode & ACCESSPERMS) == kEntryPermissions) {
    return true;
  }
  try {
    return InputFile(path).read(0, kEntryMagic.size()) == kEntryMagic;
  } catch (const Error&) {
    return false;
  }
}

std::vector<OwnFile> own_files(const std::string& folder) {
  std::vector<OwnFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    const std::string name = next->path().filename();
    OwnFile file = {.path = next->path(), .key = Key::from_hex(name)};
    struct stat status = {};
    if ((file.key || (name.starts_with(".kiln-") && name.ends_with(".tmp"))) &&
        lstat(file.path.c_str(), &status) == 0 && is_written_by_kiln(file.path, status)) {
      file.bytes = blocks_in(status.st_size) * kBlockBytes;
      file.used = std::chrono::seconds(status.st_mtim.tv_sec) +
                  std::chrono::nanoseconds(status.st_mtim.tv_nsec);
      files.push_back(std::move(file));
    }
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    fail(ErrorKind::io, "{}: can't list the cache: {}", folder, error.message());
  }
  return files;
}

/// One listing of a folder, from which files are removed.
class Sweep {
 public:
  explicit Sweep(const std::string& folder)
      : tally_(folder), tally_before_(tally_.count()), files_(own_files(folder)) {
    for (const OwnFile& file : files_) {
      bytes_ += file.bytes;
    }
  }

  /// With the tally's own.
  std::uint64_t bytes() const {
    return bytes_ + (files_.size() > kFewFiles ? blocks_in(bytes_ / kBlockBytes) * kBlockBytes : 0);
  }

  template <class Predicate>
  void remove_if(const Predicate& goes) {
    std::vector<OwnFile> kept;
    for (OwnFile& file : files_) {
      if (goes(file)) {
        remove(file);
      } else {
        kept.push_back(std::move(file));
      }
    }
    files_ = std::move(kept);
  }

  void shrink_to(std::uint64_t target, const std::set<Key>& in_use) {
    // Removing a live writer's temporary file would fail its write.
    const auto worth = [&](const OwnFile& file) {
      return std::pair(!file.key || in_use.contains(*file.key), file.used);
    };
    std::ranges::sort(files_, std::greater(), worth);
    for (; bytes() > target; files_.pop_back()) {
      remove(files_.back());
    }
  }

  /// The same, but it stops at what is still wanted.
  void shed_idle(std::uint64_t target, const std::set<Key>& in_use) {
    std::ranges::sort(files_, {}, &OwnFile::used);
    remove_if([&](const OwnFile& file) {
      return bytes_ > target && file.key && !in_use.contains(*file.key) &&
             file.is_unused_for(kIdleAfter);
    });
  }

  /// Brings the tally up to date, and returns what was removed.
  Usage finish() const {
    if (files_.size() > kFewFiles) {
      const std::uint64_t added_meanwhile = std::max(tally_.count(), tally_before_) - tally_before_;
      tally_.set(blocks_in(bytes()) + added_meanwhile);
    } else {
      tally_.remove();
    }
    return removed_;
  }

 private:
  void remove(const OwnFile& file) {
    if (unlink(file.path.c_str()) != 0 && errno != ENOENT) {
      fail(ErrorKind::io, "{}: can't delete: {}", file.path,
           std::generic_category().message(errno));
    }
    bytes_ -= file.bytes;
    removed_.bytes += file.bytes;
    removed_.entries += file.key ? 1 : 0;
  }

  Tally tally_;
  std::uint64_t tally_before_;
  std::vector<OwnFile> files_;
  std::uint64_t bytes_ = 0;
  Usage removed_;
};

/// Empty if the entry is sound, or has gone since it was listed.
std::string fault_of(const OwnFile& file) {
  try {
    read_entry(file.path, *file.key, Owners::any);
    return "";
  } catch (const Error& error) {
    return access(file.path.c_str(), F_OK) == 0 ? error.what() : "";
  }
}

}  // namespace

Upkeep::Upkeep(const std::string& cache_folder)
    : folder_(fmt::format("{}/{}", cache_folder, kEntriesFolder)) {}

Usage Upkeep::measure() const {
  Usage usage;
  for (const OwnFile& file : own_files(folder_)) {
    usage.entries += file.key ? 1 : 0;
    usage.bytes += file.bytes;
  }
  return usage;
}

Verdict Upkeep::verify() const {
  Verdict verdict;
  for (const OwnFile& file : own_files(folder_)) {
    if (!file.key) {
      continue;
    }
    if (std::string fault = fault_of(file); fault.empty()) {
      ++verdict.sound;
    } else {
      verdict.faults.push_back(std::move(fault));
    }
  }
  std::ranges::sort(verdict.faults);
  return verdict;
}

Usage Upkeep::prune(std::uint64_t limit) const {
  Sweep sweep(folder_);
  sweep.remove_if(
      [](const OwnFile& file) { return file.key ? !fault_of(file).empty() : file.is_abandoned(); });
  sweep.shrink_to(limit, {});
  return sweep.finish();
}

Usage Upkeep::clear() const {
  Sweep sweep(folder_);
  sweep.shrink_to(0, {});
  return sweep.finish();
}

void Upkeep::make_room(std::uint64_t bytes, const KeysInUse& in_use) const {
  // One block more is for the entry's header, and the folder's growth.
  const std::uint64_t wanted = (blocks_in(bytes) + 1) * kBlockBytes;
  struct statvfs disk = {};
  if (statvfs(folder_.c_str(), &disk) != 0 ||
      (disk.f_bavail * disk.f_frsize >= wanted && (disk.f_files == 0 || disk.f_favail > 0))) {
    return;
  }
  Sweep sweep(folder_);
  const std::uint64_t held = sweep.bytes();
  sweep.remove_if(std::mem_fn(&OwnFile::is_abandoned));
  sweep.shed_idle(held - std::clamp(wanted, held / 10, held), in_use());
  const Usage removed = sweep.finish();
  logging::info("evicted {} entries from {}, whose disk is full", removed.entries, folder_);
}

void Upkeep::note_write(std::uint64_t bytes, std::uint64_t limit, const KeysInUse& in_use) const {
  const std::uint64_t blocks = blocks_in(bytes);
  const std::uint64_t most = limit / kBlockBytes;
  // A listing at each eighth of the way puts right whatever the tally has missed.
  const std::uint64_t stage = most / 8 + 1;
  if (const auto count = Tally(folder_).add(blocks);
      count && *count < most && *count / stage == (*count - blocks) / stage) {
    return;
  }
  try {
    Sweep sweep(folder_);
    sweep.remove_if(std::mem_fn(&OwnFile::is_abandoned));
    if (sweep.bytes() > limit) {
      // Going well below the limit makes this rare.
      sweep.shrink_to(limit - limit / 10, in_use());
    }
    if (const Usage removed = sweep.finish(); removed.entries > 0) {
      logging::info("evicted {} entries, of {} bytes, from {}", removed.entries, removed.bytes,
                    folder_);
    }
  } catch (const Error& error) {
    logging::warn_once("evict " + folder_, "the cache can't be kept within its size: {}",
                       error.what());
  }
}

}  // namespace kiln::cache
