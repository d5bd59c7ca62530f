// The public templates need this type, so it is defined with them, out of users' sight.
#pragma once

#include "kiln/detail/kernel_parameter.hpp"

namespace kiln {

using detail::KernelParameter;

}  // namespace kiln
