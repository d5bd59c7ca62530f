#include "cache/key.hpp"

#include <fmt/format.h>
#include <sodium.h>

namespace kiln::cache {

Key Key::of(std::span<const std::string_view> parts) {
  // Picks the fastest code that the processor can run. The hash is the same if it fails.
  [[maybe_unused]] static const int started = sodium_init();
  Key key;
  crypto_generichash_state state;
  crypto_generichash_init(&state, nullptr, 0, key.digest.size());
  for (const std::string_view part : parts) {
    const std::uint64_t length = part.size();
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(&length),
                              sizeof length);
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(part.data()), length);
  }
  crypto_generichash_final(&state, key.digest.data(), key.digest.size());
  return key;
}

std::string Key::hex() const {
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace kiln::cache
