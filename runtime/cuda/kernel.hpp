#pragma once

#include <cstddef>
#include <mutex>
#include <string>

#include "runtime/cuda/driver.hpp"
#include "runtime/cuda/spares.hpp"
#include "runtime/device.hpp"

namespace kiln::cuda {

class CudaKernel final : public runtime::Kernel {
 public:
  /// Its module ends in `retired`, since unloading one makes the host wait for the whole GPU.
  CudaKernel(const Context& context, Spares<ModuleHandle>& retired, const runtime::Binary& binary,
             const std::string& entry);
  ~CudaKernel() override { retired_.add(module_); }

  FunctionHandle function() const { return function_; }

  /// Lets launches ask for all the shared memory that a block can have.
  void allow_large_shared_memory() const;

  runtime::KernelLimits limits(std::uint32_t dynamic_shared_bytes) const override;
  std::span<std::byte> variable(const std::string& symbol) const override;

 private:
  int attribute(FunctionAttribute name) const;
  int most_dynamic_shared_bytes() const;

  const Context& context_;
  Spares<ModuleHandle>& retired_;
  ModuleHandle module_ = nullptr;
  FunctionHandle function_ = nullptr;
  mutable std::once_flag large_shared_memory_allowed_;
};

}  // namespace kiln::cuda
