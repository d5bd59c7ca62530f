// The way into the public types of custom kernels.
#pragma once

#include <memory>
#include <utility>

#include "base/scalar.hpp"
#include "kiln/kernel.hpp"

namespace kiln::detail {

struct KernelAccess {
  using Form = KernelArgument::Form;
  using GridKind = Grid::Kind;

  static KernelState& state(const Kernel& kernel) { return *kernel.state_; }
  static const std::shared_ptr<KernelState>& shared_state(const Kernel& kernel) {
    return kernel.state_;
  }
  static Kernel wrap(std::shared_ptr<KernelState> state) { return Kernel(std::move(state)); }

  static GridKind kind(const Grid& grid) { return grid.kind_; }

  static Form form(const KernelArgument& argument) { return argument.form_; }
  static Scalar number(const KernelArgument& argument) { return {argument.dtype_, argument.bits_}; }
  /// That of a tensor, or a container's memory. Null for any other argument.
  static const Tensor* tensor(const KernelArgument& argument) {
    return argument.tensor_ ? &*argument.tensor_ : nullptr;
  }
  /// An address, a struct's bytes, or a container's state.
  static const void* pointer(const KernelArgument& argument) { return argument.pointer_; }
  static std::size_t byte_count(const KernelArgument& argument) { return argument.bits_; }

  static KernelArgument container(const void* state, Tensor memory) {
    KernelArgument argument(std::move(memory));
    argument.form_ = Form::container;
    argument.pointer_ = state;
    return argument;
  }
};

}  // namespace kiln::detail
