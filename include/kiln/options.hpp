// Settings of the whole process. Each has a default in the environment, as KILN_ and its name in
// capitals; what is set in code wins. They may be changed at any time, from any thread.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/export.h"

namespace kiln {

enum class LogLevel : std::uint8_t { debug, info, warning, error, off };

/// An empty path or text turns its feature off, whatever the environment says.
struct Options {
  /// The default is `$XDG_CACHE_HOME/kiln`, else `$HOME/.cache/kiln`.
  std::optional<std::filesystem::path> cache_dir;
  /// Bytes on disk, 4 GiB by default. The entries that were used longest ago make room.
  std::optional<std::uint64_t> cache_size;
  /// Other caches' folders, which are read and never written.
  std::optional<std::vector<std::filesystem::path>> cache_seeds;
  /// Where tuning results are kept. The default is `tuning` in `cache_dir`.
  std::optional<std::filesystem::path> tuning_dir;
  /// A cache shared through Redis or Valkey: `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`.
  std::optional<std::string> remote_cache;
  /// The secret that signs its entries, of at least 16 bytes.
  std::optional<std::string> remote_cache_key;
  /// A `kiln serve` that compiles what this machine has no compiler for: `http://HOST:PORT`.
  std::optional<std::string> server;
  std::optional<std::string> server_token;
  /// A `.kuse` file that gets a line for each kind of call that is met, for `kiln compile`.
  std::optional<std::filesystem::path> record;
  /// The lowest level that goes to standard error. The default is `warning`.
  std::optional<LogLevel> log;
  /// Makes any compilation in this process an error that says what was missed.
  std::optional<bool> no_compile;
  /// Loaded kernels that are kept while no function uses them, 1,024 by default.
  std::optional<std::uint32_t> max_kernels;
  /// Variants kept by each function that is made from now on, 64 by default.
  std::optional<std::uint32_t> max_variants;
};

/// Sets the fields that are given, and leaves the rest. If one is wrong, it throws and sets none.
KILN_API void set_options(const Options& changes);

/// Sets the field called `name` from text, spelt as in the environment: "512M", "/a:/b", "info".
KILN_API void set_option(std::string_view name, std::string_view value);

/// What is in force. Every field has a value.
KILN_API Options options();

/// Forgets all that was set in code.
KILN_API void reset_options();

}  // namespace kiln
