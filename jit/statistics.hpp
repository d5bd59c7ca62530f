#pragma once

#include <cstddef>

namespace kiln::detail {

// Each adds to its field of kiln::statistics(), and takes no lock.
void count_launch(std::size_t kernels = 1);
void count_variant();
void count_compile(double seconds);
void count_cache_hit();  ///< A kernel from a bundle is one too.

}  // namespace kiln::detail
