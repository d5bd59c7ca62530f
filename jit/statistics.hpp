#pragma once

namespace kiln::detail {

// Each adds one to its field of kiln::statistics(), and takes no lock.
void count_launch();
void count_variant();
void count_bundled_kernel();  ///< A cache hit.

}  // namespace kiln::detail
