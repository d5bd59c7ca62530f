#pragma once

#include <algorithm>
#include <random>
#include <vector>

#include "kiln/tensor.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {

/// The GPUs, the CPU and the emulator.
inline std::vector<Device> every_device() {
  std::vector<Device> all = devices();
  all.emplace_back("emu:sm_80");
  return all;
}

/// Of u8, and different at each call.
inline Tensor random_tensor(const Shape& shape, const Device& device) {
  static std::minstd_rand random;
  std::size_t count = 1;
  for (const std::int64_t size : shape) {
    count *= size;
  }
  std::vector<std::byte> bytes(count);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random() >> 8U); });
  return Tensor::from_bytes(bytes, shape, u8, device);
}

}  // namespace kiln::test
