#pragma once

#include <string>
#include <string_view>

#include "tools/service/settings.hpp"

namespace kiln::service {

struct WorkerEnd {
  std::string outcome;  ///< All that it wrote, which is not all there is if it died.
  std::string log;      ///< The start of its standard output and error.
  bool timed_out = false;
  int signal = 0;
};

/// Starts a new worker, gives it `job`, and waits for it for as long as the settings allow. Nothing
/// that it started or left in its temporary folder remains.
WorkerEnd run_worker(std::string_view job, const Settings& settings, bool uses_remote_cache);

}  // namespace kiln::service
