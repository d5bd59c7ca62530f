// The kernels of kernels.hip, for the tests of the HSA back end.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/files.hpp"
#include "jit/kernel_cache.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {

/// The parameters of `append` and of `describe`.
struct PointerAndNumber {
  void* pointer;
  std::uint32_t number;

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
};

inline runtime::Binary hip_binary(const Target& target, const std::string& source) {
  use_temporary_cache();
  const codegen::KernelSource kernel = {"kernel", source};
  return *detail::build_binaries(target, {&kernel, 1}, false).front();
}

inline runtime::Binary hip_kernels(const Target& target) {
  return hip_binary(target, read_file(KILN_HIP_KERNELS, 1 << 20));
}

}  // namespace kiln::test
