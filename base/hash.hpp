// Hashing for tables in memory. Keys on disk are cache::Key.
#pragma once

#include <concepts>
#include <cstddef>

namespace kiln {

constexpr std::size_t hash_combine(std::size_t seed, std::integral auto value) {
  const std::size_t mixed = (seed ^ static_cast<std::size_t>(value)) * 0x9E3779B97F4A7C15;
  return (mixed ^ (mixed >> 29)) + 1;
}

}  // namespace kiln
