#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "tools/command/options.hpp"

namespace kiln::command {

using Json = nlohmann::ordered_json;

/// What a subcommand has to say. It prints nothing itself, so a failure leaves no partial output.
struct Report {
  std::string text;
  Json json;
  std::string failure;  ///< If set, it goes to standard error as well, and the exit status is 1.
};

Report run(const Options& options);
Report emit(const Options& options);
Report emit_kernel(const Options& options);
Report compile(const Options& options);
Report inspect(const Options& options);
Report bench(const Options& options);
Report profile(const Options& options);
Report tune(const Options& options);
Report list_devices(const Options& options);
Report keep_cache(const Options& options);
/// It prints its address as it starts, and has nothing more to say when it returns.
Report serve(const Options& options);

}  // namespace kiln::command
