// The flags of `kiln cache` and `kiln serve`. It is part of command_line.cpp, so that CLI11 is
// compiled only once.
#pragma once

#include <CLI/CLI.hpp>

#include "base/byte_size.hpp"
#include "kiln/error.hpp"
#include "tools/command/options.hpp"

namespace kiln::command {

template <class Bytes>
CLI::Option* add_size(CLI::App& app, const std::string& flag, Bytes& bytes,
                      const std::string& help) {
  const auto read = [flag, &bytes](const std::string& text) {
    try {
      bytes = parse_byte_size(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(flag, error.what());
    }
  };
  return app.add_option_function<std::string>(flag, read, help)->type_name("SIZE");
}

inline void add_seconds(CLI::App& app, const std::string& flag, std::chrono::seconds& time,
                        int least, const std::string& help) {
  app.add_option_function<int>(
         flag, [&time](int count) { time = std::chrono::seconds(count); }, help)
      ->type_name("N")
      ->check(CLI::Range(least, 86400).description(""));
}

inline void add_cache_flags(CLI::App& cache, Options& options) {
  cache.add_option("action", options.cache_action, "What to do")
      ->type_name("ACTION")
      ->check(CLI::IsMember({"stats", "verify", "prune", "clear"}));
  add_size(cache, "--size", options.cache_size, "How much prune leaves (default: KILN_CACHE_SIZE)");
  cache.callback([&options] {
    if (options.cache_action.empty()) {
      throw CLI::ValidationError("expected an action: stats, verify, prune or clear");
    }
    if (options.cache_size && options.cache_action != "prune") {
      throw CLI::ValidationError("--size", "only prune takes it");
    }
  });
  cache.footer(R"(Actions:
  stats   where the cache is, and how much it holds
  verify  check every entry, and change nothing; the exit status is 1 if one is damaged
  prune   remove what is damaged, and then what was used longest ago until the rest fits
  clear   remove every entry

Tuning results, seeds, and files that Kiln did not write are never removed.)");
}

inline void add_serve_flags(CLI::App& serve, Options& options) {
  service::Settings& settings = options.service;
  const auto add_number = [&](const char* flag, int& number, int least, int most,
                              const char* help) {
    serve.add_option(flag, number, help)
        ->type_name("N")
        ->check(CLI::Range(least, most).description(""));
  };
  serve.add_option("--host", settings.host, "Where to listen (default: 127.0.0.1)")
      ->type_name("ADDRESS");
  add_number("--port", settings.port, 0, 65535, "0 picks a free one (default: 8470)");
  serve
      .add_option("--token-file", settings.token_file,
                  "What clients must present; needed off loopback (default: KILN_SERVER_TOKEN)")
      ->type_name("FILE");
  serve
      .add_option_function<std::string>(
          "--device", [&options](const std::string& name) { options.device = name; },
          "Where programs run (default: the first GPU, else the CPU)")
      ->type_name("NAME");
  serve.add_flag("--allow-kernel-source", settings.allow_kernel_source,
                 "Compile source from clients, which lets them read this user's files");
  add_number("--workers", settings.workers, 1, 1024, "Compiles at once (default: one a core)");
  add_number("--queue", settings.queue, 1, 200, "Requests in progress (default: 128)");
  add_seconds(serve, "--compile-seconds", settings.compile_time, 1, "For a compile (default: 60)");
  add_size(serve, "--compile-memory", settings.compile_memory, "For a compile (default: 4G)");
  add_size(serve, "--max-request", settings.max_request, "For a body, each way (default: 256M)");
  add_size(serve, "--device-memory", settings.device_memory, "For tensors (default: 3/4 of it)");
  add_seconds(serve, "--drain-seconds", settings.drain_time, 0,
              "To finish after SIGTERM (default: 30)");
  serve.add_flag("--worker", settings.is_worker)->group("");
  serve.footer(R"(Routes:
  POST /v1/run      run a program on safetensors input
  POST /v1/compile  compile programs to a bundle
  /v1/tensors       PUT, GET and DELETE tensors that stay on the device
  GET /health, GET /metrics

Example:
  curl -F program=@norm.kiln -F inputs=@in.safetensors -o out.safetensors localhost:8470/v1/run)");
}

}  // namespace kiln::command
