#include "tests/fuzz/inert_device.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>

#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/plan.hpp"
#include "runtime/access.hpp"
#include "runtime/host_device.hpp"

namespace kiln::fuzz {
namespace {

constexpr std::uint64_t kLargestBuffer = std::uint64_t{1} << 32;

class InertBuffer final : public runtime::Buffer {
 public:
  void* address() const override { return reinterpret_cast<void*>(slot_ * kLargestBuffer); }

 private:
  static constexpr std::uint64_t kSlots = 1 << 14;
  static inline std::uint64_t made = 0;

  std::uint64_t slot_ = 1 + made++ % kSlots;
};

class InertKernel final : public runtime::Kernel {
 public:
  runtime::KernelLimits limits(std::uint32_t /*dynamic_shared_bytes*/) const override { return {}; }
};

class InertDevice final : public runtime::HostDevice {
 public:
  InertDevice() : HostDevice("inert", parse_target("sm_90a"), Workspace::fresh) {}

  std::string description() const override { return "runs nothing"; }

  std::shared_ptr<runtime::Kernel> load(const runtime::Binary& /*binary*/,
                                        const std::string& /*entry*/) override {
    return std::make_shared<InertKernel>();
  }

  void run(const runtime::Kernel& /*kernel*/, const runtime::LaunchShape& /*shape*/,
           std::span<const std::byte> /*arguments*/) override {}

  void encode(const runtime::TensorMapShape& /*shape*/,
              std::span<std::byte> parameter) const override {
    std::ranges::fill(parameter.first(plan::TensorMap::kBytes), std::byte{0});
  }

 private:
  std::shared_ptr<runtime::Buffer> allocate_private(MemoryKind /*kind*/,
                                                    std::size_t bytes) override {
    if (bytes > kLargestBuffer) {
      fail(ErrorKind::out_of_memory, "there is no room for {} bytes", bytes);
    }
    return std::make_shared<InertBuffer>();
  }
};

}  // namespace

Device inert_device() {
  static const Immortal<InertDevice> device;
  return runtime::Access::wrap(*device);
}

}  // namespace kiln::fuzz
