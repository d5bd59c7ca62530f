#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln::cache {

/// Names an entry: a BLAKE2b hash of everything that its bytes depend on.
struct Key {
  std::array<std::uint8_t, 32> digest = {};

  /// Each part is hashed with its length, so moving a boundary changes the key.
  static Key of(std::span<const std::string_view> parts);

  /// The same, keyed, so that only someone who knows `secret` can make it.
  static Key signature(std::string_view secret, std::span<const std::string_view> parts);

  /// Nothing unless `text` is just what `hex` gives.
  static std::optional<Key> from_hex(std::string_view text);

  std::string hex() const;

  /// Whether `other` is `bytes()`, in a time that gives nothing away.
  bool matches(std::string_view other) const;

  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(digest.data()), digest.size()};
  }

  friend auto operator<=>(const Key&, const Key&) = default;
};

}  // namespace kiln::cache
