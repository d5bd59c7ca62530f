#include "cache/entry.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <system_error>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/log.hpp"

namespace kiln::cache {
namespace {

constexpr std::size_t kHeaderBytes = kEntryMagic.size() + sizeof(Key::digest);
constexpr std::int64_t kMaxEntryBytes = std::int64_t{1} << 30;

/// It covers the key too, so an entry that has been put under another's name is a miss.
Key checksum(const Key& key, std::string_view payload) {
  return Key::of(std::array{key.bytes(), payload});
}

/// Fewer than `bytes` if the file can't give them.
std::string read_next(const Descriptor& file, std::size_t bytes) {
  std::string data(bytes, '\0');
  std::size_t done = 0;
  while (done < bytes) {
    const ssize_t count = read(file.number(), &data[done], bytes - done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      break;
    }
  }
  data.resize(done);
  return data;
}

void check_writers(const std::string& path, const struct stat& status, Owners owners) {
  const bool is_own = status.st_uid == geteuid() || status.st_uid == 0;
  if ((status.st_mode & S_IWOTH) == 0 && (is_own || owners == Owners::any)) {
    return;
  }
  logging::warn_once("cache owners",
                     "not running {}, or any entry like it: another user can write it", path);
  fail(ErrorKind::io, "{}: another user can write it", path);
}

}  // namespace

std::string read_entry(const std::string& path, const Key& key, Owners owners) {
  // The checks are of the open file, so nobody can swap it after them.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    fail(ErrorKind::io, "{}: can't open: {}", path, std::generic_category().message(errno));
  }
  if (S_ISREG(status.st_mode) && status.st_size >= std::int64_t{kHeaderBytes} &&
      status.st_size <= kMaxEntryBytes) {
    check_writers(path, status, owners);
    const std::string header = read_next(file, kHeaderBytes);
    if (header.starts_with(kEntryMagic)) {
      std::string payload = read_next(file, status.st_size - kHeaderBytes);
      if (header.substr(kEntryMagic.size()) == checksum(key, payload).bytes()) {
        return payload;
      }
    }
  }
  fail(ErrorKind::io, "{}: the entry is damaged", path);
}

std::uint64_t write_entry(const std::string& path, const Key& key, std::string_view payload) {
  // write_file would follow a link, and would keep the permissions of the file that it replaces.
  struct stat old = {};
  if (lstat(path.c_str(), &old) == 0 && old.st_mode != (S_IFREG | kEntryPermissions)) {
    unlink(path.c_str());
  }
  const Key sum = checksum(key, payload);
  // No wait for the disk: an entry that a power cut tears fails its checksum.
  write_file(path, std::array{kEntryMagic, sum.bytes(), payload},
             {.permissions = kEntryPermissions, .durable = false});
  touch_entry(path);
  return kHeaderBytes + payload.size();
}

void touch_entry(const std::string& path) {
  // The file system's own clock is too coarse to order the uses of one millisecond.
  std::array<timespec, 2> times = {};
  times[0].tv_nsec = UTIME_OMIT;
  clock_gettime(CLOCK_REALTIME, &times[1]);
  utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace kiln::cache
