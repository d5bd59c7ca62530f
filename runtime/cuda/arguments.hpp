#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <span>

#include "base/error.hpp"
#include "runtime/cuda/api.hpp"
#include "runtime/device.hpp"

namespace kiln::cuda {

/// An argument block in one of the two forms that the driver takes. The other form is null.
class DriverArguments {
 public:
  DriverArguments(const runtime::LaunchShape& shape, std::span<const std::byte> arguments)
      : one_by_one_(!shape.parameter_offsets.empty()),
        bytes_(one_by_one_ ? 0 : arguments.size()),
        extra_{std::bit_cast<void*>(kLaunchBufferPointer), const_cast<std::byte*>(arguments.data()),
               std::bit_cast<void*>(kLaunchBufferSize), &bytes_, nullptr} {
    ensure(shape.parameter_offsets.size() <= parameters_.size(),
           "a launch has too many parameters");
    std::ranges::transform(shape.parameter_offsets, parameters_.begin(),
                           [&](int offset) { return const_cast<std::byte*>(&arguments[offset]); });
  }
  DriverArguments(const DriverArguments&) = delete;
  DriverArguments& operator=(const DriverArguments&) = delete;

  void** each() { return one_by_one_ ? parameters_.data() : nullptr; }
  void** together() { return bytes_ > 0 ? extra_.data() : nullptr; }

 private:
  bool one_by_one_;
  std::size_t bytes_;
  std::array<void*, 5> extra_;
  std::array<void*, 1024> parameters_;
};

}  // namespace kiln::cuda
