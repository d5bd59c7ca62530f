// How the drivers' doubles share memory between processes.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace kiln::test {

struct PagesHandle {
  std::int32_t process = 0;
  std::int32_t descriptor = 0;
  std::uint64_t bytes = 0;
};

/// Moves the pages into a file, at the same address. The handle has no bytes if that fails.
inline PagesHandle make_shareable(void* address, std::size_t bytes) {
  const int file = memfd_create("double", MFD_CLOEXEC);
  const bool moved =
      write(file, address, bytes) == static_cast<ssize_t>(bytes) &&
      mmap(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == address;
  return {getpid(), file, moved ? bytes : 0};
}

/// Null if they can't be opened.
inline void* open_pages(const PagesHandle& handle) {
  const std::string path =
      "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.descriptor);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  void* address = mmap(nullptr, handle.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return address == MAP_FAILED ? nullptr : address;
}

}  // namespace kiln::test
