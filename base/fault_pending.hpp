#pragma once

#include <cstdint>

namespace kiln {

/// Set in a FaultRecord's code from when a kernel claims the record until it has filled it in.
inline constexpr std::uint32_t kFaultPending = 0x80000000;

}  // namespace kiln
