#include "base/log.hpp"

// spdlog is compiled in from its headers. Its library's symbols carry no version, so a host's own
// spdlog would answer Kiln's calls.
#undef SPDLOG_COMPILED_LIB
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>
#include <string>

#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"

namespace kiln::logging {
namespace {

struct LevelInfo {
  std::string_view name;
  spdlog::level::level_enum severity;
};

/// By Level, and by LogLevel.
constexpr std::array<LevelInfo, 5> kLevels = {{{"debug", spdlog::level::debug},
                                               {"info", spdlog::level::info},
                                               {"warning", spdlog::level::warn},
                                               {"error", spdlog::level::err},
                                               {"off", spdlog::level::off}}};

spdlog::level::level_enum severity_of(Level level) {
  return kLevels[static_cast<std::size_t>(level)].severity;
}

void take_level_from_environment(spdlog::logger& logger) {
  logger.set_level(spdlog::level::warn);
  const std::string wanted = environment("KILN_LOG").value_or("warning");
  const auto* level = std::ranges::find(kLevels, wanted, &LevelInfo::name);
  if (level == kLevels.end()) {
    logger.warn("KILN_LOG is '{}'; it must be debug, info, warning, error or off", wanted);
  } else {
    logger.set_level(level->severity);
  }
}

spdlog::logger make_logger() {
  spdlog::logger logger("kiln", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_pattern("kiln: %l: %v");
  take_level_from_environment(logger);
  return logger;
}

spdlog::logger& logger() {
  static const Immortal<spdlog::logger> instance(make_logger());
  return *instance;
}

}  // namespace

LogLevel parse_level(std::string_view name) {
  const auto* level = std::ranges::find(kLevels, name, &LevelInfo::name);
  if (level == kLevels.end()) {
    fail(ErrorKind::argument, "'{}' is not one of debug, info, warning, error and off", name);
  }
  return static_cast<LogLevel>(level - kLevels.begin());
}

void set_level(std::optional<LogLevel> level) {
  if (level) {
    logger().set_level(kLevels.at(static_cast<std::size_t>(*level)).severity);
  } else {
    take_level_from_environment(logger());
  }
}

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
