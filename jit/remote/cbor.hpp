// CBOR, which is JSON that can hold bytes.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

namespace kiln::detail {

std::string to_cbor(const nlohmann::json& value);

/// Throws ErrorKind::argument if it is malformed, or is nested deeply enough to exhaust the stack.
nlohmann::json from_cbor(std::string_view bytes);

nlohmann::json cbor_bytes(std::string_view bytes);
std::string bytes_in(const nlohmann::json& value);

}  // namespace kiln::detail
