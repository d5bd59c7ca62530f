#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace kiln::cache {

/// Names an entry: a BLAKE2b hash of everything that its bytes depend on.
struct Key {
  std::array<std::uint8_t, 32> digest = {};

  /// Each part is hashed with its length, so moving a boundary changes the key.
  static Key of(std::span<const std::string_view> parts);

  std::string hex() const;

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(digest.data()), digest.size()};
  }

  friend auto operator<=>(const Key&, const Key&) = default;
};

}  // namespace kiln::cache
