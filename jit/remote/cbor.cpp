#include "jit/remote/cbor.hpp"

#include <nlohmann/json.hpp>

#include <cstdint>

#include "base/error.hpp"

namespace kiln::detail {
namespace {

constexpr int kDeepestNesting = 16;

/// Steps over one item of the kinds that `to_cbor` writes. The library's parser recurses without
/// limit, and reserves whatever length an array claims.
bool skip_cbor_item(std::string_view& rest, int depth) {
  enum Major : std::uint8_t { kBytes = 2, kText, kArray, kMap, kTag };
  if (rest.empty() || depth > kDeepestNesting) {
    return false;
  }
  const unsigned major = static_cast<unsigned char>(rest.front()) >> 5U;
  const unsigned minor = static_cast<unsigned char>(rest.front()) & 31U;
  const std::size_t width = minor < 24 ? 0 : std::size_t{1} << (minor - 24);
  if (major == kTag || minor > 27 || width >= rest.size()) {
    return false;
  }
  std::uint64_t count = width == 0 ? minor : 0;
  for (const unsigned char byte : rest.substr(1, width)) {
    count = count << 8U | byte;
  }
  rest.remove_prefix(1 + width);
  if (major < kBytes || major > kMap) {
    return true;
  }
  if (count > rest.size()) {
    return false;
  }
  if (major < kArray) {
    rest.remove_prefix(count);
    return true;
  }
  for (count *= major == kMap ? 2 : 1; count > 0; --count) {
    if (!skip_cbor_item(rest, depth + 1)) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::string to_cbor(const nlohmann::json& value) {
  std::string bytes;
  nlohmann::json::to_cbor(value, bytes);
  return bytes;
}

nlohmann::json from_cbor(std::string_view bytes) {
  if (std::string_view rest = bytes; skip_cbor_item(rest, 0)) {
    nlohmann::json value = nlohmann::json::from_cbor(bytes, true, false);
    if (!value.is_discarded()) {
      return value;
    }
  }
  fail(ErrorKind::argument, "the message is not the CBOR that Kiln writes");
}

nlohmann::json cbor_bytes(std::string_view bytes) {
  return nlohmann::json::binary({bytes.begin(), bytes.end()});
}

std::string bytes_in(const nlohmann::json& value) {
  return {value.get_binary().begin(), value.get_binary().end()};
}

}  // namespace kiln::detail
