// Reading and writing files. Every failure is an ErrorKind::io that names the file and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// An open file descriptor, closed with the object.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  int number() const { return number_; }

  /// Closes early. False, with `errno` set, if that failed.
  bool close();

 private:
  int number_;
};

/// A regular file, open for reading in parts.
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  std::uint64_t size() const { return size_; }

  /// Fewer than `bytes` only where the file ends.
  std::string read(std::uint64_t offset, std::size_t bytes) const;

 private:
  std::string path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

/// The whole of a file or pipe. Refuses one of more than `max_bytes` without reading it all.
std::string read_file(const std::string& path, std::size_t max_bytes);

struct WriteOptions {
  /// For a new file, before the umask. A file that is replaced keeps its own.
  unsigned permissions = 0666;
  /// Waits for the disk before the rename, so that a power cut leaves the old file or the new.
  bool durable = true;
};

/// Writes `parts`, end to end, whole or not at all: to a temporary file beside `path` that is then
/// renamed. A symbolic link is followed, and a device or a pipe is written to directly.
void write_file(const std::string& path, std::span<const std::string_view> parts,
                const WriteOptions& options = {});

inline void write_file(const std::string& path, std::string_view contents,
                       const WriteOptions& options = {}) {
  write_file(path, {&contents, 1}, options);
}

/// Makes `path` and its missing parents, with `permissions` before the umask.
void make_folders(const std::string& path, unsigned permissions = 0777);

}  // namespace kiln
