#pragma once

#include <cstddef>

namespace kiln::detail {

// Each adds to its field of kiln::statistics(), and takes no lock.
void count_launch(std::size_t kernels = 1);
void count_variant();
void count_bundled_kernel();  ///< A cache hit.

}  // namespace kiln::detail
