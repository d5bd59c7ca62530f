#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "jit/custom/argument_block.hpp"
#include "jit/custom/image.hpp"
#include "runtime/device.hpp"

namespace kiln::custom {

/// An image on one device. A launch allocates nothing and takes no lock.
class LoadedKernel {
 public:
  LoadedKernel(std::shared_ptr<const Image> image, runtime::Device& device);

  const Image& image() const { return *image_; }
  runtime::Device& device() const { return device_; }

  /// `wanted` made exact. Throws if the kernel or the device does not allow it.
  Grid shape(const Grid& wanted) const;

  void launch(runtime::Stream& stream, const Grid& grid,
              std::span<const KernelArgument> arguments) const;

  /// The address of a variable, which must have at least `bytes`.
  void* variable(std::string_view name, std::size_t bytes) const;

 private:
  Grid choose_shape(const Grid& wanted) const;

  std::shared_ptr<const Image> image_;
  runtime::Device& device_;
  ArgumentLayout layout_;
  std::shared_ptr<runtime::Kernel> kernel_;
  runtime::KernelLimits limits_;  ///< With no dynamic shared memory.
  bool has_wide_parameter_;       ///< One that a driver may not place as C does.
};

}  // namespace kiln::custom
