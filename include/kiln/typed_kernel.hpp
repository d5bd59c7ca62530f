// A Kernel with a C++ signature, so that a wrong launch does not compile.
#pragma once

#include <array>
#include <cstdint>

#include "kiln/detail/passing.hpp"
#include "kiln/kernel.hpp"

namespace kiln {

/// The host's names for a kernel's f16 and bf16.
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

/// A dense tensor of T, for a kernel's Span<T> or T*.
template <class T>
struct Span : detail::TypedTensor<T, 0> {
  using detail::TypedTensor<T, 0>::TypedTensor;
};

/// A tensor of T with any strides, for a kernel's View<T, kRank>.
template <class T, int kRank>
struct View : detail::TypedTensor<T, kRank> {
  static_assert(kRank >= 1 && kRank <= 16, "a View has 1 to 16 axes");
  using detail::TypedTensor<T, kRank>::TypedTensor;
};

/// `Parameters` are numbers, plain structs, pointers, Spans, Views and containers. They are held
/// against the kernel's own when it loads on a device.
template <class... Parameters>
class TypedKernel {
 public:
  explicit TypedKernel(const Kernel& kernel)
      : kernel_(detail::with_signature(kernel,
                                       std::array<detail::KernelParameter, sizeof...(Parameters)>{
                                           detail::Passing<Parameters>::type()...})) {}

  /// Launches as Kernel::launch does.
  template <class... Given>
    requires(sizeof...(Given) == sizeof...(Parameters) &&
             (detail::KernelArgumentFor<Given, Parameters> && ...))
  void operator()(const Grid& grid, const Given&... given) const {
    kernel_.launch(grid, Arguments{detail::Passing<Parameters>::pass(given)...});
  }

  template <class... Given>
    requires(sizeof...(Given) == sizeof...(Parameters) &&
             (detail::KernelArgumentFor<Given, Parameters> && ...))
  void operator()(const Stream& stream, const Grid& grid, const Given&... given) const {
    kernel_.launch(stream, grid, Arguments{detail::Passing<Parameters>::pass(given)...});
  }

  /// For all that is not a launch.
  const Kernel& kernel() const { return kernel_; }

 private:
  using Arguments = std::array<KernelArgument, sizeof...(Parameters)>;

  Kernel kernel_;
};

}  // namespace kiln
