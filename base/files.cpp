#include "base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/error.hpp"

namespace kiln {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, const std::string& path) {
  const int cause = errno;
  fail(ErrorKind::io, "{}: can't {}: {}", path, action, std::generic_category().message(cause));
}

/// Repeats a system call for as long as signals interrupt it.
template <class Call>
ssize_t uninterrupted(const Call& call) {
  ssize_t result = call();
  while (result < 0 && errno == EINTR) {
    result = call();
  }
  return result;
}

struct stat status_of_input(const Descriptor& descriptor, const std::string& path) {
  struct stat status = {};
  if (descriptor.number() < 0 || fstat(descriptor.number(), &status) != 0) {
    fail_with_errno("open", path);
  }
  return status;
}

void write_parts(const Descriptor& descriptor, std::span<const std::string_view> parts,
                 const std::string& path) {
  if (descriptor.number() < 0) {
    fail_with_errno("write", path);
  }
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const ssize_t written =
          uninterrupted([&] { return write(descriptor.number(), rest.data(), rest.size()); });
      if (written < 0) {
        fail_with_errno("write", path);
      }
      rest.remove_prefix(written);
    }
  }
}

/// A name in the folder of `path`. The clock tells apart machines that share the folder.
std::string temporary_beside(const std::filesystem::path& path) {
  static std::atomic<unsigned> count = 0;
  const auto now = std::chrono::system_clock::now().time_since_epoch().count();
  return path.parent_path() / fmt::format(".kiln-{}-{}-{:x}.tmp", getpid(), count++, now);
}

/// Where `path` leads, even if nothing is there yet.
std::filesystem::path follow_links(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::filesystem::path current = path;
  for (int hop = 0; hop < kMaxLinks; ++hop) {
    std::error_code not_a_link;
    const std::filesystem::path next = std::filesystem::read_symlink(current, not_a_link);
    if (not_a_link) {
      return current;
    }
    current = current.parent_path() / next;
  }
  fail(ErrorKind::io, "{}: can't write: too many levels of symbolic links", path);
}

}  // namespace

bool Descriptor::close() {
  return number_ < 0 || ::close(std::exchange(number_, -1)) == 0;
}

// O_NONBLOCK keeps a pipe with no writer from hanging the open.
InputFile::InputFile(const std::string& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  const struct stat status = status_of_input(descriptor_, path);
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorKind::io, "{}: can't read: it is not a regular file", path);
  }
  size_ = status.st_size;
}

std::string InputFile::read(std::uint64_t offset, std::size_t bytes) const {
  std::string contents(offset < size_ ? std::min<std::uint64_t>(bytes, size_ - offset) : 0, '\0');
  for (std::size_t done = 0; done < contents.size();) {
    const ssize_t count = uninterrupted([&] {
      return pread(descriptor_.number(), &contents[done], contents.size() - done,
                   static_cast<off_t>(offset + done));
    });
    if (count < 0) {
      fail_with_errno("read", path_);
    }
    done += count;
    if (count == 0) {
      contents.resize(done);
    }
  }
  return contents;
}

std::string read_file(const std::string& path, std::size_t max_bytes) {
  constexpr std::size_t kStepBytes = 65536;
  const Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto stated = static_cast<std::size_t>(status_of_input(descriptor, path).st_size);
  std::string contents;
  std::size_t done = 0;
  // A pipe states no size, so only the end of the data ends the loop.
  while (std::max(stated, done) <= max_bytes) {
    if (done == contents.size()) {
      contents.resize(done < stated ? stated + 1 : done + kStepBytes);
    }
    const ssize_t count = uninterrupted(
        [&] { return read(descriptor.number(), &contents[done], contents.size() - done); });
    if (count < 0) {
      fail_with_errno("read", path);
    }
    if (count == 0) {
      contents.resize(done);
      return contents;
    }
    done += count;
  }
  fail(ErrorKind::io, "{}: the file is larger than the limit of {} bytes", path, max_bytes);
}

void write_file(const std::string& path, std::span<const std::string_view> parts,
                const WriteOptions& options) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    write_parts(Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)), parts, path);
    return;
  }
  const std::filesystem::path target = follow_links(path);
  const std::string temporary = temporary_beside(target);
  Descriptor descriptor(
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, options.permissions));
  try {
    write_parts(descriptor, parts, path);
    if (exists) {
      // Some file systems have no permissions, which is no reason to lose the data.
      fchmod(descriptor.number(), old.st_mode & ACCESSPERMS);
    }
    if ((options.durable && fdatasync(descriptor.number()) != 0) || !descriptor.close() ||
        std::rename(temporary.c_str(), target.c_str()) != 0) {
      fail_with_errno("write", path);
    }
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

void make_folders(const std::string& path, unsigned permissions) {
  std::filesystem::path folder;
  for (const std::filesystem::path& part : std::filesystem::path(path)) {
    folder /= part;
    if (mkdir(folder.c_str(), permissions) != 0 && errno != EEXIST) {
      fail_with_errno("make the folder", folder);
    }
  }
}

}  // namespace kiln
