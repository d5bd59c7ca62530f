#pragma once

#include <string>

#include "kiln/tensor.hpp"

namespace kiln::command {

/// The elements of a small tensor in row-major order; the range, mean and ends of a large one.
std::string summarise(const Tensor& tensor);

}  // namespace kiln::command
