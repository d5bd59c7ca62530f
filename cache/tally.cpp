#include "cache/tally.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.hpp"
#include "cache/entry.hpp"

namespace kiln::cache {

constexpr int kTallyFlags = O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

std::optional<std::uint64_t> Tally::add(std::uint64_t blocks) const {
  const Descriptor file(open(path_.c_str(), kTallyFlags | O_APPEND));
  const std::string zeros(blocks, '\0');
  if (file.number() < 0 || write(file.number(), zeros.data(), blocks) != std::ssize(zeros)) {
    return std::nullopt;
  }
  const off_t count = lseek(file.number(), 0, SEEK_CUR);
  // It was empty only if it was damaged.
  return count > std::ssize(zeros) ? std::optional<std::uint64_t>(count) : std::nullopt;
}

std::uint64_t Tally::count() const {
  struct stat status = {};
  return lstat(path_.c_str(), &status) == 0 ? status.st_size : 0;
}

void Tally::set(std::uint64_t blocks) const {
  const Descriptor file(open(path_.c_str(), kTallyFlags | O_CREAT, kEntryPermissions));
  if (file.number() < 0 || ftruncate(file.number(), static_cast<off_t>(blocks)) != 0) {
    remove();
  }
}

void Tally::remove() const {
  unlink(path_.c_str());
}

}  // namespace kiln::cache
