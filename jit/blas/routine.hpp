// The programs that BLAS is made of. Each is traced once a dtype, and serves every size.
#pragma once

#include <string_view>
#include <vector>

#include "base/immortal.hpp"
#include "kiln/jit.hpp"
#include "kiln/ops.hpp"

namespace kiln::blas {

/// For each argument, a letter that names each of its axes. A number has none.
using Signature = std::vector<std::string_view>;

/// Made to be a static.
class Routine {
 public:
  template <class Lambda>
  Routine(const Signature& signature, Lambda lambda)
      : function_(jit(std::move(lambda), options_for(signature))) {}

  /// The one result, as a new tensor.
  Tensor call(const Stream& stream, ListView<Argument> arguments) const;

  /// Writes the results to `targets`, which may have any strides and share memory with arguments.
  void update(const Stream& stream, ListView<Argument> arguments, ListView<Tensor> targets) const;

 private:
  static JitOptions options_for(const Signature& signature);

  Immortal<Function> function_;
};

/// Copies a vector or a matrix to a `target` of any strides, with which it shares no memory.
void store(const Stream& stream, const Tensor& source, const Tensor& target);

/// `target *= factor`; but a factor of 0 gives zeros whatever `target` held.
void rescale(const Stream& stream, double factor, const Tensor& target);

}  // namespace kiln::blas
