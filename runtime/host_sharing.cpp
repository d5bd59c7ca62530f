#include "runtime/host_sharing.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/error.hpp"
#include "base/files.hpp"
#include "runtime/exported.hpp"

namespace kiln::runtime {
namespace {

/// Where another process finds the file. The ID is in its name, so that whatever else the
/// descriptor has come to mean is never opened.
struct FileAddress {
  std::int32_t process = 0;
  std::int32_t descriptor = 0;
  std::uint64_t id = 0;

  std::string file_name() const { return fmt::format("kiln-tensor-{:016x}", id); }
};

struct UnmapFile {
  std::size_t bytes;
  void operator()(void* address) const { munmap(address, bytes); }
};

using FileMapping = std::unique_ptr<void, UnmapFile>;

/// Null, with `errno` set, if it fails.
FileMapping map_file(const Descriptor& file, std::size_t bytes) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  return {address == MAP_FAILED ? nullptr : address, {bytes}};
}

struct SharedFile {
  Ledger::Charge charge;
  std::unique_ptr<Descriptor> descriptor;
  FileMapping mapping;
  std::uint64_t id = 0;
};

std::optional<SharedFile> create_shared_file(Ledger::Charge charge, std::size_t bytes) {
  std::random_device random;
  const FileAddress named = {.id = std::uniform_int_distribution<std::uint64_t>()(random)};
  const int number = memfd_create(named.file_name().c_str(), MFD_CLOEXEC);
  if (number < 0) {
    fail(ErrorKind::io, "can't make a file for shared memory: {}",
         std::generic_category().message(errno));
  }
  auto descriptor = std::make_unique<Descriptor>(number);
  if (ftruncate(number, static_cast<off_t>(bytes)) != 0) {
    return std::nullopt;
  }
  FileMapping mapping = map_file(*descriptor, bytes);
  if (!mapping) {
    return std::nullopt;
  }
  return SharedFile{std::move(charge), std::move(descriptor), std::move(mapping), named.id};
}

class SharedFileBuffer final : public ListedBuffer {
 public:
  SharedFileBuffer(Ledger& ledger, SharedFile file, std::size_t bytes)
      : ListedBuffer(ledger, MemoryKind::shared, file.mapping.get(), bytes),
        file_(std::move(file)) {}
  ~SharedFileBuffer() override { unlist(); }

  FileAddress file_address() const { return {getpid(), file_.descriptor->number(), file_.id}; }

 private:
  SharedFile file_;
};

class OpenedFileBuffer final : public Buffer {
 public:
  explicit OpenedFileBuffer(FileMapping mapping) : mapping_(std::move(mapping)) {}

  void* address() const override { return mapping_.get(); }

 private:
  FileMapping mapping_;
};

bool is_link_to(const std::string& link, const FileAddress& address, std::error_code& error) {
  return std::filesystem::read_symlink(link, error) ==
         fmt::format("/memfd:{} (deleted)", address.file_name());
}

[[noreturn]] void fail_to_open_shared(const FileAddress& address, std::error_code error) {
  if (!error || error == std::errc::no_such_file_or_directory) {
    fail(ErrorKind::argument, "open_shared: process {} has released the tensor, or has ended",
         address.process);
  }
  fail(ErrorKind::io, "open_shared: can't open the memory of process {}: {}", address.process,
       error.message());
}

}  // namespace

std::shared_ptr<Buffer> allocate_shared_file(Device& device, std::size_t bytes) {
  SharedFile file = device.ledger().acquire(
      MemoryKind::shared, bytes,
      [&](Ledger::Charge charge) { return create_shared_file(std::move(charge), bytes); },
      [&] { device.release_cached(); });
  return std::make_shared<SharedFileBuffer>(device.ledger(), std::move(file), bytes);
}

std::string export_shared_file(const Buffer& buffer) {
  return exported_bytes(static_cast<const SharedFileBuffer&>(buffer).file_address());
}

std::shared_ptr<Buffer> import_shared_file(std::string_view exported, std::size_t bytes) {
  const auto address = exported_as<FileAddress>(exported);
  const std::string link = fmt::format("/proc/{}/fd/{}", address.process, address.descriptor);
  std::error_code error;
  if (!is_link_to(link, address, error)) {
    fail_to_open_shared(address, error);
  }
  const Descriptor file(open(link.c_str(), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK));
  struct stat status = {};
  if (file.number() < 0 || fstat(file.number(), &status) != 0) {
    fail_to_open_shared(address, {errno, std::generic_category()});
  }
  // The sender may have let it go in between.
  if (!is_link_to(fmt::format("/proc/self/fd/{}", file.number()), address, error)) {
    fail_to_open_shared(address, error);
  }
  check_imported_size(bytes, static_cast<std::size_t>(status.st_size));
  FileMapping mapping = map_file(file, static_cast<std::size_t>(status.st_size));
  if (!mapping) {
    fail_to_open_shared(address, {errno, std::generic_category()});
  }
  return std::make_shared<OpenedFileBuffer>(std::move(mapping));
}

}  // namespace kiln::runtime
