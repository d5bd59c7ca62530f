#include "cache/key.hpp"

#include <fmt/format.h>
#include <sodium.h>

namespace kiln::cache {
namespace {

Key hash_parts(std::span<const std::uint8_t> secret, std::span<const std::string_view> parts) {
  // Picks the fastest code that the processor can run. The hash is the same if it fails.
  [[maybe_unused]] static const int started = sodium_init();
  Key key;
  crypto_generichash_state state;
  crypto_generichash_init(&state, secret.data(), secret.size(), key.digest.size());
  for (const std::string_view part : parts) {
    const std::uint64_t length = part.size();
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(&length),
                              sizeof length);
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(part.data()), length);
  }
  crypto_generichash_final(&state, key.digest.data(), key.digest.size());
  return key;
}

}  // namespace

Key Key::of(std::span<const std::string_view> parts) {
  return hash_parts({}, parts);
}

Key Key::signature(std::string_view secret, std::span<const std::string_view> parts) {
  return hash_parts(of({&secret, 1}).digest, parts);
}

std::optional<Key> Key::from_hex(std::string_view text) {
  Key key;
  if (text.size() != 2 * key.digest.size() ||
      text.find_first_not_of("0123456789abcdef") != std::string_view::npos ||
      sodium_hex2bin(key.digest.data(), key.digest.size(), text.data(), text.size(), nullptr,
                     nullptr, nullptr) != 0) {
    return std::nullopt;
  }
  return key;
}

bool Key::matches(std::string_view other) const {
  return other.size() == digest.size() &&
         sodium_memcmp(digest.data(), other.data(), digest.size()) == 0;
}

std::string Key::hex() const {
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace kiln::cache
