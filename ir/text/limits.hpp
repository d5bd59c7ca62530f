// Limits on program text. docs/language.md states them.
#pragma once

#include <cstdint>

namespace kiln::ir::text {

inline constexpr std::int64_t kMaxTextBytes = std::int64_t{64} << 20;
/// Of brackets and unary operators, and of tuples within tuples.
inline constexpr int kMaxNesting = 200;
inline constexpr int kMaxCallDepth = 100;
/// The names, literals and operators of a function, with every call written out.
inline constexpr std::int64_t kMaxSteps = 16'000'000;
/// The items of a tuple or list that is joined or repeated.
inline constexpr std::int64_t kMaxItems = 10'000;

}  // namespace kiln::ir::text
