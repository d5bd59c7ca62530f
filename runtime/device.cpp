#include "runtime/device.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "runtime/ledger.hpp"

namespace kiln::runtime {

KernelLimits Kernel::limits(std::uint32_t /*dynamic_shared_bytes*/) const {
  internal_error("a generated kernel was asked for its limits");
}

std::span<std::byte> Kernel::variable(const std::string& /*symbol*/) const {
  internal_error("a generated kernel was asked for a variable");
}

void Stream::launch_together(std::span<const KernelLaunch> launches) {
  for (const KernelLaunch& each : launches) {
    launch(*each.kernel, each.shape, each.arguments);
  }
}

void Stream::copy_with_peer(Device& /*to_device*/, void* /*to*/, Device& /*from_device*/,
                            const void* /*from*/, std::size_t /*bytes*/) {
  internal_error("a device that has no peers was asked to copy with one");
}

Device::Device() : ledger_(std::make_unique<Ledger>(*this)) {}

Device::~Device() = default;

std::size_t Device::free_bytes() const {
  return memory_bytes() - std::min(memory_bytes(), ledger_->held_bytes());
}

std::shared_ptr<Buffer> Device::allocate_as(MemoryKind kind, std::size_t /*bytes*/) {
  fail(ErrorKind::unavailable, "{} has no {} memory", name(), memory_kind_name(kind));
}

std::string Device::export_memory(const Buffer& /*buffer*/) {
  fail(ErrorKind::unavailable, "{} can't share memory", name());
}

std::shared_ptr<Buffer> Device::import_memory(std::string_view /*exported*/,
                                              std::size_t /*bytes*/) {
  fail(ErrorKind::unavailable, "{} can't share memory", name());
}

std::unique_ptr<LaunchGraph> Device::make_graph(std::span<const KernelLaunch> /*launches*/) {
  internal_error("a device that has no graphs was asked for one");
}

void Device::encode(const TensorMapShape& /*shape*/, std::span<std::byte> /*parameter*/) const {
  fail(ErrorKind::device, "{} has no tensor maps", name());
}

}  // namespace kiln::runtime
