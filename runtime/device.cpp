#include "runtime/device.hpp"
#include "base/error.hpp"

namespace kiln::runtime {

KernelLimits Kernel::limits(std::uint32_t /*dynamic_shared_bytes*/) const {
  internal_error("a generated kernel was asked for its limits");
}

std::span<std::byte> Kernel::variable(const std::string& /*symbol*/) const {
  internal_error("a generated kernel was asked for a variable");
}

void Device::encode(const TensorMapShape& /*shape*/, std::span<std::byte> /*parameter*/) const {
  fail(ErrorKind::device, "{} has no tensor maps", name());
}

}  // namespace kiln::runtime
