// The executor: loads what the emulator's compiler made, and runs a grid of it over given memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/device.hpp"
#include "runtime/emu/abi.hpp"

namespace kiln::runtime::emu {

using Region = std::span<const std::byte>;

/// The whole allocation that a kernel's pointer points into; empty if there is none. The kernel may
/// reach nothing else through that pointer. It is asked once a launch for each pointer. With
/// no function, a user's kernel runs unguarded.
using FindRegion = std::function<Region(const void* pointer)>;

class Module {
 public:
  /// `library` is a Binary's code.
  Module(std::string_view library, const std::string& entry);

  int wave() const { return exports_->wave; }
  bool is_users() const { return exports_->user != nullptr; }

  /// Of a user's kernel, as `target` would have them.
  KernelLimits limits(const Target& target) const;
  std::span<std::byte> variable(std::string_view name) const;

  /// Runs every block, in the caller's thread; the launches of a process take turns. Throws
  /// ErrorKind::fault, having stopped there, at an access outside its region or misaligned, and at
  /// a barrier or shuffle that not all threads reach.
  void run(const LaunchShape& shape, std::span<const std::byte> arguments,
           const FindRegion& find_region) const;

 private:
  struct Unload {
    void operator()(void* handle) const;
  };

  std::unique_ptr<void, Unload> handle_;
  const kiln_emulator::Exports* exports_ = nullptr;
  std::size_t thread_local_bytes_ = 0;  ///< A user's kernel has its shared memory there.
  int max_threads_ = 1024;
  /// Varies the order of threads. Guarded by the lock under which launches take turns.
  mutable std::uint64_t launches_ = 0;
};

/// A Module as a device holds it.
struct EmulatedKernel final : Kernel {
  EmulatedKernel(const Binary& binary, const std::string& entry, Target emulated)
      : module(binary.code, entry), target(std::move(emulated)) {}

  KernelLimits limits(std::uint32_t /*dynamic_shared_bytes*/) const override {
    return module.limits(target);
  }

  std::span<std::byte> variable(const std::string& symbol) const override {
    return module.variable(symbol);
  }

  Module module;
  Target target;
};

}  // namespace kiln::runtime::emu
