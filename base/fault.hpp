#pragma once

#include <cstdint>

namespace kiln {

enum class FaultCode : std::uint32_t {
  none = 0,
  gather_index = 1,   ///< `value` is not an index into an axis of size `limit`.
  scatter_index = 2,  ///< Likewise, for a write.
  update_start =
      3,  ///< A slice that starts at `value` does not fit; `limit` is the last that does.
};

/// How a kernel tells the host of a fault. It lives in memory that both can reach. The thread that
/// swaps `code` from none fills in the rest; the host reads and clears it when it synchronises.
struct FaultRecord {
  FaultCode code;
  std::uint32_t reserved;
  std::int64_t value;
  std::int64_t limit;
};

}  // namespace kiln
