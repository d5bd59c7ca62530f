#include "base/error.hpp"
#include "runtime/emu/backend.hpp"
#include "runtime/emu/memory.hpp"
#include "runtime/emu/module.hpp"
#include "runtime/host_stream.hpp"

namespace kiln::runtime {
namespace {

class EmulatedDevice final : public HostDevice {
 public:
  explicit EmulatedDevice(const Target& target)
      : HostDevice("emu:" + target.name, target, Workspace::fresh) {}

  std::string description() const override {
    return fmt::format("{} emulated on the host, in waves of {}", target().name, target().wave);
  }

  std::shared_ptr<Buffer> allocate(std::size_t bytes,
                                   const std::shared_ptr<Stream>& /*stream*/) override {
    if (bytes > memory_bytes()) {
      fail(ErrorKind::out_of_memory, "{} is out of memory: {} bytes were asked for, and it has {}",
           name(), bytes, memory_bytes());
    }
    return memory_.allocate(bytes);
  }

  std::shared_ptr<Kernel> load(const Binary& binary, const std::string& entry) override {
    return std::make_shared<emu::EmulatedKernel>(binary, entry, target());
  }

  void run(const Kernel& kernel, const LaunchShape& shape,
           std::span<const std::byte> arguments) override {
    static_cast<const emu::EmulatedKernel&>(kernel).module.run(
        shape, arguments, [this](const void* pointer) { return memory_.find(pointer); });
  }

 private:
  emu::GlobalMemory memory_;
};

}  // namespace

std::unique_ptr<Device> open_emulator(std::string_view target) {
  return std::make_unique<EmulatedDevice>(emulated_target(target));
}

}  // namespace kiln::runtime
