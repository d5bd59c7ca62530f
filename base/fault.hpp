#pragma once

#include <array>
#include <cstdint>

namespace kiln {

enum class FaultCode : std::uint32_t {
  none = 0,
  gather_index = 1,   ///< `value` is not an index into an axis of size `limit`.
  scatter_index = 2,  ///< Likewise, for a write.
  /// A slice that starts at `value` does not fit; `limit` is the last that does.
  update_start = 3,

  // Only checked kernels report the rest.
  bounds = 4,  ///< `value` is not an index into an extent of `limit`.
  /// A result wrapped to `limit`. `value` holds the bits of the f64 that is nearest the true one.
  overflow = 5,
  assertion = 6,
  division_by_zero = 7,
};

/// Where a checked kernel met a fault. A text ends at a zero byte, or else with its array.
struct FaultPlace {
  static constexpr int kTextBytes = 128;
  using Text = std::array<char, kTextBytes>;

  std::array<std::uint32_t, 3> block;
  std::array<std::uint32_t, 3> thread;
  Text kernel;  ///< Empty if the kernel was not checked, and then so is the rest.
  Text operation;
  Text file;
};

/// What kernels have printed. A message is a word that holds its length in words, then its format,
/// and then its arguments. Each of those is a word that holds its Kind and then its value: one word
/// for a number, and for a text as many as hold it and a zero byte.
struct PrintLog {
  enum class Kind : std::uint8_t { text, i32, u32, i64, u64, f64, pointer };

  static constexpr int kWords = 4096;

  std::uint32_t used;     ///< The words asked for, which may be more than there are.
  std::uint32_t dropped;  ///< Messages for which there was no room.
  std::array<std::uint64_t, kWords> words;
};

/// How a kernel tells the host of a fault. It lives in memory that both can reach. The thread that
/// swaps `code` from none fills in the rest; the host reads and clears it when it synchronises.
/// Precompiled kernels know this layout, so it may only grow at its end.
struct FaultRecord {
  FaultCode code;
  std::uint32_t line;  ///< In `place.file`, or 0.
  std::int64_t value;
  std::int64_t limit;
  FaultPlace place;
  PrintLog log;

  bool has_news() const { return code != FaultCode::none || log.used != 0; }
};

}  // namespace kiln
