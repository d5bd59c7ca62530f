#include <fmt/format.h>

#include "base/error.hpp"
#include "jit/custom/access.hpp"
#include "jit/custom/kernel_state.hpp"
#include "kiln/typed_kernel.hpp"

namespace kiln::detail {

void check_elements(const Tensor& tensor, std::optional<DType> dtype, int rank) {
  const char* wanted = rank == 0 ? "Span" : "View";
  if (dtype && tensor.dtype() != *dtype) {
    fail(ErrorKind::dtype, "a {} of {} can't be made from a tensor of {}", wanted,
         dtype_name(*dtype), dtype_name(tensor.dtype()));
  }
  if (rank == 0 ? !tensor.is_dense() : tensor.rank() != rank) {
    fail(
        ErrorKind::shape, "a {} {}, and this one has shape [{}] and strides [{}]", wanted,
        rank == 0 ? "needs a dense tensor" : fmt::format("of {0} axes needs a tensor of {0}", rank),
        fmt::join(tensor.shape(), ", "), fmt::join(tensor.strides(), ", "));
  }
}

Kernel with_signature(const Kernel& kernel, ListView<KernelParameter> declared) {
  return KernelAccess::wrap(std::make_shared<KernelState>(
      KernelAccess::shared_state(kernel), std::vector(declared.begin(), declared.end())));
}

}  // namespace kiln::detail
