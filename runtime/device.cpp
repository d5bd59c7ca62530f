#include <utility>

#include "base/error.hpp"
#include "runtime/device.hpp"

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

void raise_fault(FaultRecord& record) {
  if (record.code == FaultCode::none) {
    return;
  }
  const FaultRecord fault = std::exchange(record, {});
  if (fault.code == FaultCode::update_start) {
    fail(ErrorKind::fault, "update_slice: start {} is out of range; it must be from 0 to {}",
         fault.value, fault.limit);
  }
  fail(ErrorKind::fault, "{}: index {} is out of range for an axis of size {}",
       fault.code == FaultCode::gather_index ? "gather" : "scatter_add", fault.value, fault.limit);
}

}  // namespace kiln::runtime
