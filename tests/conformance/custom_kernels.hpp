// What the tests of users' kernels share.
#pragma once

#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "kiln/typed_kernel.hpp"
#include "tests/support/compilers.hpp"
#include "tests/support/device.hpp"

namespace kiln::test {

/// Two of the emulated devices also hand the source to the vendor's compiler.
inline Kernel portable_kernel(std::string_view source, const KernelOptions& options = {}) {
  Kernel kernel = Kernel::parse(source, "", options);
  const std::string& device = device_under_test().name();
  if (device == "emu:sm_80" || device == "emu:gfx1100") {
    const char* target = device == "emu:sm_80" ? "sm_90a" : "gfx1100";
    if (has_compiler(parse_target(target))) {
      kernel.compile(target);
    }
  }
  return kernel;
}

template <class T>
Tensor tensor_with(const std::vector<T>& items) {
  const std::optional<DType> dtype = detail::dtype_of<T>();
  return Tensor::from_bytes(std::as_bytes(std::span(items)),
                            dtype ? Shape{std::ssize(items)} : Shape{std::ssize(items), sizeof(T)},
                            dtype.value_or(u8), device_under_test());
}

template <class T>
std::vector<T> items_in(const Tensor& tensor) {
  const std::vector<std::byte> bytes = tensor.to_bytes();
  std::vector<T> items(bytes.size() / sizeof(T));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(items.data()));
  return items;
}

}  // namespace kiln::test
