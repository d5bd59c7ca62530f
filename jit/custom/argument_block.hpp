// Checks a launch's arguments against a kernel's parameters, and lays them out as it takes them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "jit/custom/image.hpp"
#include "jit/custom/parameter.hpp"
#include "kiln/kernel.hpp"
#include "runtime/device.hpp"

namespace kiln::custom {

/// What a container hands to a kernel: the argument points to one.
struct ContainerHandle {
  KernelParameter type;
  std::vector<std::byte> bytes;
};

class ArgumentLayout {
 public:
  /// `image` must outlive it.
  explicit ArgumentLayout(const Image& image);

  /// Up to the end of the last parameter.
  std::size_t bytes() const { return bytes_; }
  /// Of all that the binary takes, which for a checked kernel starts with the fault record.
  const std::vector<int>& offsets() const { return offsets_; }
  int offset_of(std::size_t parameter) const {
    return offsets_[parameter + (image_.takes_fault_record ? 1 : 0)];
  }

  /// Throws unless the kernel takes `count` arguments.
  void check_count(std::size_t count) const;

  /// Fills `block`, or throws and names the parameter. It allocates only to throw.
  void write(std::span<const KernelArgument> arguments, const runtime::Device& device,
             std::span<std::byte> block) const;

 private:
  const Image& image_;
  std::vector<int> offsets_;
  std::size_t bytes_ = 0;
};

}  // namespace kiln::custom
