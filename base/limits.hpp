#pragma once

#include <cstdint>

namespace kiln {

inline constexpr int kMaxRank = 16;
inline constexpr std::int64_t kMaxGraphNodes = 1'000'000;
inline constexpr std::int64_t kMaxProgramBytes = 64 << 20;

}  // namespace kiln
