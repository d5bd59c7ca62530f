#include <elf.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <typeinfo>

#include "base/error.hpp"
#include "runtime/cpu/backend.hpp"
#include "runtime/cpu/llvm_part.hpp"
#include "runtime/cpu/memory.hpp"
#include "runtime/cpu/parallel.hpp"
#include "runtime/emu/module.hpp"
#include "runtime/host_device.hpp"

namespace kiln::runtime {
namespace {

class CpuKernel final : public Kernel {
 public:
  CpuKernel(const Binary& binary, const std::string& entry) : object_(binary.code, entry) {}

  CpuEntry entry() const { return object_.entry(); }

 private:
  LoadedObject object_;
};

// A plan may mix LLVM's object files with the emulator's libraries, which hold the users' C++.
bool is_shared_library(std::string_view code) {
  Elf64_Ehdr header = {};
  std::memcpy(&header, code.data(), std::min(code.size(), sizeof header));
  return header.e_type == ET_DYN;
}

class CpuDevice final : public HostDevice {
 public:
  CpuDevice() : HostDevice("cpu", parse_target("cpu"), Workspace::reused) {}

  std::string description() const override {
    const int threads = cpu_threads();
    return fmt::format("{}, {} thread{}", target().cpu_model, threads, threads == 1 ? "" : "s");
  }

  void release_cached() override {
    HostDevice::release_cached();
    memory_.trim(0);
  }

  std::shared_ptr<Kernel> load(const Binary& binary, const std::string& entry) override {
    return is_shared_library(binary.code) ? load_custom(binary, entry)
                                          : std::make_shared<CpuKernel>(binary, entry);
  }

  std::shared_ptr<Kernel> load_custom(const Binary& binary, const std::string& entry) override {
    return std::make_shared<emu::EmulatedKernel>(binary, entry, emulator_for_cpu());
  }

  void run(const Kernel& kernel, const LaunchShape& shape,
           std::span<const std::byte> arguments) override {
    if (typeid(kernel) == typeid(emu::EmulatedKernel)) {
      static_cast<const emu::EmulatedKernel&>(kernel).module.run(shape, arguments, {});
      return;
    }
    ensure(shape.blocks[0] <= std::numeric_limits<std::int32_t>::max() && shape.blocks[1] == 1 &&
               shape.blocks[2] == 1,
           "a CPU launch has one axis, of fewer than 2^31 blocks");
    run_blocks(static_cast<const CpuKernel&>(kernel).entry(), arguments.data(),
               static_cast<std::int32_t>(shape.blocks[0]));
  }

 private:
  std::shared_ptr<Buffer> allocate_private(MemoryKind kind, std::size_t bytes) override {
    return memory_.allocate(kind, bytes);
  }

  CpuMemory memory_{ledger(), memory_bytes()};
};

}  // namespace

std::unique_ptr<Device> open_cpu() {
  return std::make_unique<CpuDevice>();
}

}  // namespace kiln::runtime
