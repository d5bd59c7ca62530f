#include "runtime/emu/module.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "runtime/emu/executor.hpp"
#include "runtime/emu/memory.hpp"

namespace kiln::runtime::emu {
namespace {

constexpr std::uint64_t kMaxThreads = 1024;

/// The loader takes a name that it has seen for the library it loaded then, and descriptors are
/// reused. So each load spells the path differently: a count, in binary, as "./" and "//".
std::string unique_path(const Descriptor& file) {
  static std::atomic<std::uint64_t> loads = 0;
  std::string path = "/proc/self/fd/";
  for (std::uint64_t bits = ++loads; bits != 0; bits >>= 1U) {
    path += (bits & 1U) != 0 ? "./" : "//";
  }
  return path + std::to_string(file.number());
}

/// Rounds to nearest and keeps denormals, as a GPU does, whatever the host program has set.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

void check_launch(const kiln_emulator::Exports& kernel, const LaunchShape& shape,
                  std::size_t argument_bytes) {
  std::uint64_t threads = 1;
  for (const std::uint32_t extent : shape.threads) {
    threads = std::min(threads * extent, kMaxThreads + 1);
  }
  if (threads == 0 || threads > kMaxThreads) {
    fail(ErrorKind::argument, "kernel {}: a block has 1 to {} threads, not {} x {} x {}",
         kernel.entry, kMaxThreads, shape.threads[0], shape.threads[1], shape.threads[2]);
  }
  const std::uint32_t most_shared = kernel.user != nullptr ? kiln_emulator::kMaxSharedBytes : 0;
  if (shape.cluster != 1 || shape.dynamic_shared_bytes > most_shared) {
    fail(ErrorKind::unavailable,
         "kernel {}: the emulator has no clusters, and {} bytes of dynamic shared memory",
         kernel.entry, most_shared);
  }
  if (argument_bytes < kernel.argument_bytes) {
    fail(ErrorKind::argument, "kernel {} takes {} bytes of arguments, and was given {}",
         kernel.entry, kernel.argument_bytes, argument_bytes);
  }
}

/// `library` has been loaded, so it is well formed.
std::size_t thread_local_bytes(std::string_view library) {
  Elf64_Ehdr header;
  std::memcpy(&header, library.data(), sizeof header);
  for (std::size_t number = 0; number < header.e_phnum; ++number) {
    Elf64_Phdr segment;
    std::memcpy(&segment, &library[header.e_phoff + number * sizeof segment], sizeof segment);
    if (segment.p_type == PT_TLS) {
      return segment.p_memsz;
    }
  }
  return 0;
}

}  // namespace

void Module::Unload::operator()(void* handle) const {
  dlclose(handle);
}

Module::Module(std::string_view library, const std::string& entry) {
  const MemoryFile file(library);
  handle_.reset(dlopen(unique_path(file.descriptor()).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle_) {
    fail(ErrorKind::device, "the emulator can't load kernel {}: {}", entry, dlerror());
  }
  exports_ = static_cast<kiln_emulator::Exports*>(dlsym(handle_.get(), "kiln_emulator_exports"));
  if (exports_ == nullptr || exports_->abi_version != kiln_emulator::kAbiVersion) {
    fail(ErrorKind::device, "kernel {} was not compiled for this version of the emulator", entry);
  }
  if (entry != exports_->entry) {
    fail(ErrorKind::device, "the binary holds kernel {}, not {}", exports_->entry, entry);
  }
  thread_local_bytes_ = thread_local_bytes(library);
  if (exports_->user != nullptr && exports_->user->asked_for_bound != nullptr) {
    const std::vector<std::byte> zeros(exports_->argument_bytes);
    *exports_->user->asked_for_bound = &max_threads_;
    exports_->run_thread(zeros.data());
    *exports_->user->asked_for_bound = nullptr;
  }
}

KernelLimits Module::limits(const Target& target) const {
  // Few enough that a kernel which is meant to loop has to.
  constexpr std::uint32_t kResidentBlocks = 6;
  const std::size_t most = target.most_shared_bytes();
  const auto threads = static_cast<std::uint32_t>(std::clamp<int>(max_threads_, 1, kMaxThreads));
  // The block starts with a byte of the emulator's own, and padding.
  const std::size_t fixed = thread_local_bytes_ / 64 * 64;
  return {.max_threads = threads,
          .max_dynamic_shared_bytes = static_cast<std::uint32_t>(most - std::min(most, fixed)),
          .best_threads = std::min(threads, 256U),
          .resident_blocks = kResidentBlocks};
}

std::span<std::byte> Module::variable(std::string_view name) const {
  for (const auto* each = exports_->user->variables; each->name != nullptr; ++each) {
    if (each->name == name) {
      return {static_cast<std::byte*>(each->address), each->bytes};
    }
  }
  fail(ErrorKind::device, "kernel {} has no variable {}", exports_->entry, name);
}

void Module::run(const LaunchShape& shape, std::span<const std::byte> arguments,
                 const FindRegion& find_region) const {
  check_launch(*exports_, shape, arguments.size());
  // A copy is aligned for any parameter.
  const std::vector<std::byte> copy(arguments.begin(), arguments.end());

  static std::mutex mutex;
  static const Immortal<Stacks> stacks;
  const std::scoped_lock lock(mutex);
  const DefaultFloatEnvironment environment;
  const kiln_emulator::UserExports* user = exports_->user;
  const SharedMemory shared =
      user != nullptr ? SharedMemory{{user->shared_memory(), thread_local_bytes_},
                                     {user->dynamic_shared_memory, shape.dynamic_shared_bytes}}
                      : SharedMemory{{exports_->shared_begin, exports_->shared_end}, {}};
  Executor(*exports_, shape, copy.data(), shared, find_region, *stacks).run(launches_++);
}

}  // namespace kiln::runtime::emu
