#pragma once

#include "base/scalar.hpp"
#include "kiln/jit.hpp"
#include "kiln/precompile.hpp"

namespace kiln::detail {

/// Moves between the public handles and what is behind them.
struct JitAccess {
  /// Null for a number.
  static const Tensor* tensor(const Argument& argument) {
    return argument.tensor_ ? &*argument.tensor_ : nullptr;
  }

  static Scalar number(const Argument& argument) { return {argument.dtype_, argument.bits_}; }

  static FunctionState& state(const Function& function) { return *function.state_; }

  static Function wrap(std::shared_ptr<FunctionState> state) { return Function(std::move(state)); }

  static Precompilation wrap(std::shared_ptr<PrecompileJob> job) {
    return Precompilation(std::move(job));
  }
};

}  // namespace kiln::detail
