// Counts of bytes, as people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kiln {

/// "4096", "512K", "1.5G", "100MiB" or "100MB". Every unit is a power of 1,024.
std::uint64_t parse_byte_size(std::string_view text);

/// "812 bytes" or "1.5 GiB".
std::string format_byte_size(std::uint64_t bytes);

}  // namespace kiln
