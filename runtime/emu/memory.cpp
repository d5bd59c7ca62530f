#include "runtime/emu/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <system_error>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"

namespace kiln::runtime::emu {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kPoisonTileBytes = std::size_t{4} << 20U;
constexpr std::size_t kStackBytes = std::size_t{2} << 20U;

[[noreturn]] void fail_to_allocate(std::size_t bytes) {
  fail(ErrorKind::out_of_memory, "the emulator can't allocate {} bytes: {}", bytes,
       std::generic_category().message(errno));
}

/// Private views of one poisoned file, end to end: a page is copied only when it is written.
Mapping map_poison(std::size_t bytes) {
  static const Immortal<MemoryFile> tile(std::string(kPoisonTileBytes, static_cast<char>(kPoison)));
  Mapping mapping(bytes);
  for (std::size_t start = 0; start < bytes; start += kPoisonTileBytes) {
    if (mmap(mapping.data() + start, std::min(kPoisonTileBytes, bytes - start),
             PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             tile->descriptor().number(), 0) == MAP_FAILED) {
      fail_to_allocate(bytes);
    }
  }
  return mapping;
}

/// The unbroken run of readable pages that holds `pointer`.
Region mapped_around(const std::byte* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  std::uintptr_t run_begin = 0;
  std::uintptr_t run_end = 0;
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  char dash = 0;
  char readable = 0;
  while (maps >> std::hex >> begin >> dash >> end >> readable) {
    maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    if (readable != 'r') {
      continue;
    }
    if (begin != run_end) {
      if (begin > address) {
        break;
      }
      run_begin = begin;
    }
    run_end = end;
  }
  return address < run_end ? Region(pointer - (address - run_begin), run_end - run_begin)
                           : Region();
}

}  // namespace

MemoryFile::MemoryFile(std::string_view contents)
    : descriptor_(memfd_create("kiln-emulator", MFD_CLOEXEC)) {
  if (descriptor_.number() < 0 ||
      std::cmp_not_equal(write(descriptor_.number(), contents.data(), contents.size()),
                         contents.size())) {
    fail_to_allocate(contents.size());
  }
}

Mapping::Mapping(std::size_t bytes) : pages_(nullptr, Unmap{bytes}) {
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) {
    fail_to_allocate(bytes);
  }
  pages_.reset(static_cast<std::byte*>(address));
}

void Mapping::Unmap::operator()(std::byte* address) const {
  munmap(address, bytes);
}

std::span<std::byte> Stacks::operator[](std::size_t number) {
  while (mappings_.size() <= number) {
    // The lowest page stops an overflow from reaching other memory.
    mprotect(mappings_.emplace_back(kStackBytes).data(), sysconf(_SC_PAGESIZE), PROT_NONE);
  }
  // Stacks end at different offsets, or their tops would all compete for the same cache lines.
  constexpr std::size_t kStagger = 320;
  return {mappings_[number].data(), kStackBytes - number * kStagger};
}

class GlobalMemory::PoisonedBuffer final : public Buffer {
 public:
  PoisonedBuffer(GlobalMemory& owner, std::size_t bytes) : owner_(owner) {
    // The spare byte keeps a pointer to one buffer's end from being another's start.
    const std::size_t padded = round_up(static_cast<std::int64_t>(bytes) + 1, kAlignment);
    if (padded >= kPoisonTileBytes) {
      address_ = large_.emplace(map_poison(padded)).data();
    } else {
      small_.reset(std::aligned_alloc(kAlignment, padded));
      if (!small_) {
        fail_to_allocate(bytes);
      }
      address_ = static_cast<std::byte*>(std::memset(small_.get(), kPoison, padded));
    }
    const std::scoped_lock lock(owner_.mutex_);
    owner_.sizes_.emplace(address_, bytes);
  }

  PoisonedBuffer(const PoisonedBuffer&) = delete;
  PoisonedBuffer& operator=(const PoisonedBuffer&) = delete;

  ~PoisonedBuffer() override {
    const std::scoped_lock lock(owner_.mutex_);
    owner_.sizes_.erase(address_);
  }

  void* address() const override { return address_; }

 private:
  GlobalMemory& owner_;
  std::unique_ptr<void, void (*)(void*)> small_{nullptr, std::free};
  std::optional<Mapping> large_;
  std::byte* address_ = nullptr;
};

std::shared_ptr<Buffer> GlobalMemory::allocate(std::size_t bytes) {
  return std::make_shared<PoisonedBuffer>(*this, bytes);
}

Region GlobalMemory::find(const void* pointer) const {
  const auto* address = static_cast<const std::byte*>(pointer);
  {
    const std::scoped_lock lock(mutex_);
    if (const auto after = sizes_.upper_bound(address); after != sizes_.begin()) {
      const auto& [begin, bytes] = *std::prev(after);
      if (address <= begin + bytes) {
        return {begin, bytes};
      }
    }
  }
  return mapped_around(address);
}

}  // namespace kiln::runtime::emu
