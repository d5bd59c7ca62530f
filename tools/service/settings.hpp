#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace kiln::service {

/// What the flags of `kiln serve` set.
struct Settings {
  std::string host = "127.0.0.1";
  int port = 8470;
  std::string token_file;
  bool allow_kernel_source = false;

  int workers = 0;  ///< 0 means one for each core.
  int queue = 128;
  std::chrono::seconds compile_time{60};
  std::chrono::seconds drain_time{30};
  std::uint64_t compile_memory = std::uint64_t{4} << 30;
  std::uint64_t max_request = std::uint64_t{256} << 20;
  std::optional<std::uint64_t> device_memory;

  bool is_worker = false;  ///< How the service starts its own workers.
};

inline constexpr std::uint64_t kMaxProgramText = std::uint64_t{16} << 20;

}  // namespace kiln::service
