#pragma once

namespace kiln::detail {

// Each adds one to its field of kiln::statistics(), and takes no lock.
void count_launch();
void count_variant();

}  // namespace kiln::detail
