#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <string>

#include "base/environment.hpp"
#include "base/immortal.hpp"

namespace kiln::logging {
namespace {

struct LevelInfo {
  std::string_view name;
  spdlog::level::level_enum severity;
};

/// By Level.
constexpr std::array<LevelInfo, 5> kLevels = {{{"debug", spdlog::level::debug},
                                               {"info", spdlog::level::info},
                                               {"warning", spdlog::level::warn},
                                               {"error", spdlog::level::err},
                                               {"off", spdlog::level::off}}};

spdlog::level::level_enum severity_of(Level level) {
  return kLevels[static_cast<std::size_t>(level)].severity;
}

spdlog::logger make_logger() {
  spdlog::logger logger("kiln", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("kiln: %l: %v");
  logger.set_level(spdlog::level::warn);
  const std::string wanted = environment("KILN_LOG").value_or("warning");
  const auto* level = std::ranges::find(kLevels, wanted, &LevelInfo::name);
  if (level == kLevels.end()) {
    logger.warn("KILN_LOG is '{}'; it must be debug, info, warning, error or off", wanted);
  } else {
    logger.set_level(level->severity);
  }
  return logger;
}

spdlog::logger& logger() {
  static const Immortal<spdlog::logger> instance(make_logger());
  return *instance;
}

}  // namespace

bool enabled(Level level) {
  return logger().should_log(severity_of(level));
}

void write(Level level, fmt::string_view format, fmt::format_args args) {
  if (enabled(level)) {
    logger().log(severity_of(level), spdlog::string_view_t(fmt::vformat(format, args)));
  }
}

bool first_mention(std::string_view topic) {
  static std::mutex mutex;
  static const Immortal<std::set<std::string>> topics;
  const std::scoped_lock lock(mutex);
  return topics->emplace(topic).second;
}

}  // namespace kiln::logging
