// Finding what a source includes, and the headers that Kiln or the toolkit supplies.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::custom {

inline constexpr std::size_t kMaxSourceBytes = std::size_t{64} << 20U;

/// The operand of each #include and __has_include: "a.h", <a.h>, or a macro's name.
std::vector<std::string_view> find_includes(std::string_view source);

/// "a.h" without its quotes or brackets. Nothing for a macro.
std::optional<std::string_view> header_name(std::string_view operand);

/// The first of `folders` that has a file called `name` gives it.
std::optional<std::filesystem::path> find_header(std::string_view name,
                                                 std::span<const std::filesystem::path> folders);

/// The text of one of Kiln's own headers, or of its stand-in for a standard or a vendor's one.
std::optional<std::string> supplied_header(std::string_view name);

/// A hash of the headers in `folders` that `names` reach. Each is read once in a process.
std::string toolkit_digest(std::span<const std::string> names,
                           std::span<const std::string> folders);

}  // namespace kiln::custom
