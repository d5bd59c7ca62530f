#include "runtime/emu/module.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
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
  if (shape.cluster != 1 || shape.dynamic_shared_bytes != 0) {
    fail(ErrorKind::unavailable, "kernel {}: the emulator has no clusters or dynamic shared memory",
         kernel.entry);
  }
  if (argument_bytes < kernel.argument_bytes) {
    fail(ErrorKind::argument, "kernel {} takes {} bytes of arguments, and was given {}",
         kernel.entry, kernel.argument_bytes, argument_bytes);
  }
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
  Executor(*exports_, shape, copy.data(), find_region, *stacks).run(launches_++);
}

}  // namespace kiln::runtime::emu
