#include "base/error.hpp"
#include "runtime/emu/backend.hpp"
#include "runtime/emu/memory.hpp"
#include "runtime/emu/module.hpp"
#include "runtime/host_device.hpp"
#include "runtime/ledger.hpp"

namespace kiln::runtime {
namespace {

class ChargedBuffer final : public ListedBuffer {
 public:
  ChargedBuffer(Ledger& ledger, MemoryKind kind, std::size_t bytes, Ledger::Charge charge,
                std::shared_ptr<Buffer> memory)
      : ListedBuffer(ledger, kind, memory->address(), bytes),
        charge_(std::move(charge)),
        memory_(std::move(memory)) {}
  ~ChargedBuffer() override { unlist(); }

 private:
  Ledger::Charge charge_;
  std::shared_ptr<Buffer> memory_;
};

class EmulatedDevice final : public HostDevice {
 public:
  explicit EmulatedDevice(const Target& target)
      : HostDevice(target.full_name(), target, Workspace::fresh) {}

  std::string description() const override {
    return fmt::format("{} emulated on the host, in waves of {}", target().name, target().wave);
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
  std::shared_ptr<Buffer> allocate_private(MemoryKind kind, std::size_t bytes) override {
    const auto obtain = [&](Ledger::Charge charge) {
      return std::optional(std::make_shared<ChargedBuffer>(ledger(), kind, bytes, std::move(charge),
                                                           memory_.allocate(bytes)));
    };
    return ledger().acquire(kind, bytes, obtain, [] {});
  }

  emu::GlobalMemory memory_;
};

}  // namespace

std::unique_ptr<Device> open_emulator(std::string_view target) {
  return std::make_unique<EmulatedDevice>(emulated_target(target));
}

}  // namespace kiln::runtime
