#include "base/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <mutex>
#include <ranges>

#include "base/byte_size.hpp"
#include "base/environment.hpp"
#include "base/error.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/parse_number.hpp"
#include "base/url.hpp"

namespace kiln {
namespace {

using OptionPath = std::filesystem::path;

constexpr std::size_t kShortestRemoteKey = 16;

/// The one list of the options: `visit(name, field)` for each.
template <class Visit>
void for_each_option(const Visit& visit) {
  visit("cache_dir", &Options::cache_dir);
  visit("cache_size", &Options::cache_size);
  visit("cache_seeds", &Options::cache_seeds);
  visit("tuning_dir", &Options::tuning_dir);
  visit("remote_cache", &Options::remote_cache);
  visit("remote_cache_key", &Options::remote_cache_key);
  visit("server", &Options::server);
  visit("server_token", &Options::server_token);
  visit("record", &Options::record);
  visit("log", &Options::log);
  visit("no_compile", &Options::no_compile);
  visit("max_kernels", &Options::max_kernels);
  visit("max_variants", &Options::max_variants);
}

void parse_option(std::string_view text, std::optional<std::string>& value) {
  value = text;
}

void parse_option(std::string_view text, std::optional<OptionPath>& value) {
  value = text;
}

void parse_option(std::string_view text, std::optional<std::vector<OptionPath>>& value) {
  value.emplace();
  for (const auto folder : std::views::split(text, ':')) {
    if (!folder.empty()) {
      value->emplace_back(folder.begin(), folder.end());
    }
  }
}

void parse_option(std::string_view text, std::optional<std::uint64_t>& value) {
  value = parse_byte_size(text);
}

void parse_option(std::string_view text, std::optional<std::uint32_t>& value) {
  value = parse_number<std::uint32_t>(text);
  if (!value) {
    fail(ErrorKind::argument, "'{}' is not a count", text);
  }
}

void parse_option(std::string_view text, std::optional<LogLevel>& value) {
  value = logging::parse_level(text);
}

void parse_option(std::string_view text, std::optional<bool>& value) {
  value = !(text.empty() || text == "0" || text == "false" || text == "no" || text == "off");
}

void check_option_values(const Options& given) {
  if (!given.remote_cache.value_or("").empty()) {
    parse_redis_url(*given.remote_cache);
  }
  if (!given.server.value_or("").empty()) {
    parse_http_url(*given.server);
  }
  if (const std::size_t bytes = given.remote_cache_key.value_or("").size();
      bytes != 0 && bytes < kShortestRemoteKey) {
    fail(ErrorKind::argument, "the key must have at least {} bytes", kShortestRemoteKey);
  }
  if (!std::ranges::all_of(given.server_token.value_or(""),
                           [](unsigned char c) { return c > ' ' && c <= '~'; })) {
    fail(ErrorKind::argument, "the token must be printable ASCII with no space");
  }
  if (given.log > LogLevel::off) {
    fail(ErrorKind::argument, "it is not a level");
  }
  if (given.max_variants == 0U) {
    fail(ErrorKind::argument, "a function must keep at least one variant");
  }
}

/// Options with one field, which `set` gives its value. An error is put down to `source`.
template <class Set>
Options one_option(std::string_view source, const Set& set) {
  try {
    Options one;
    set(one);
    check_option_values(one);
    return one;
  } catch (const Error& error) {
    fail(ErrorKind::argument, "{}: {}", source, error.what());
  }
}

void overlay_options(const Options& changes, Options& onto) {
  for_each_option([&](std::string_view /*name*/, auto field) {
    if (changes.*field) {
      onto.*field = changes.*field;
    }
  });
}

/// Fills the fields that have no value. A malformed variable goes to `report`.
template <class Report>
void fill_from_environment(Options& filled, const Report& report) {
  for_each_option([&](std::string_view name, auto field) {
    std::string variable = fmt::format("KILN_{}", name);
    std::ranges::transform(variable, variable.begin(), [](char c) {
      return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
    });
    const std::optional<std::string> text = environment(variable.c_str());
    if (!text || filled.*field) {
      return;
    }
    try {
      filled.*field =
          one_option(variable, [&](Options& o) { parse_option(*text, o.*field); }).*field;
    } catch (const Error& error) {
      report(variable, error);
    }
  });
}

OptionPath usual_cache_dir() {
  // The XDG specification says to ignore a relative path.
  if (const auto shared = environment("XDG_CACHE_HOME"); shared && shared->starts_with('/')) {
    return *shared + "/kiln";
  }
  const std::optional<std::string> home = environment("HOME");
  return home ? *home + "/.cache/kiln" : "";
}

struct OptionsInCode {
  std::mutex mutex;
  Options values;
};

OptionsInCode& options_in_code() {
  static const Immortal<OptionsInCode> instance;
  return *instance;
}

}  // namespace

void set_options(const Options& changes) {
  for_each_option([&](std::string_view name, auto field) {
    one_option(name, [&](Options& one) { one.*field = changes.*field; });
  });
  const std::scoped_lock lock(options_in_code().mutex);
  overlay_options(changes, options_in_code().values);
  if (changes.log) {
    logging::set_level(changes.log);
  }
}

void set_option(std::string_view name, std::string_view value) {
  std::vector<std::string_view> names;
  for_each_option([&](std::string_view known, auto field) {
    names.push_back(known);
    if (known == name) {
      set_options(one_option(name, [&](Options& one) { parse_option(value, one.*field); }));
    }
  });
  if (std::ranges::find(names, name) == names.end()) {
    fail(ErrorKind::argument, "there is no option '{}'; the options are {}", name,
         fmt::join(names, ", "));
  }
}

Options options() {
  std::unique_lock lock(options_in_code().mutex);
  Options given = options_in_code().values;
  lock.unlock();
  fill_from_environment(given, [](const std::string& variable, const Error& error) {
    // The logger has warned of its own.
    if (variable != "KILN_LOG") {
      logging::warn_once(variable, "ignoring {}", error.what());
    }
  });
  const OptionPath cache_dir = given.cache_dir ? *given.cache_dir : usual_cache_dir();
  Options all = {.cache_dir = cache_dir,
                 .cache_size = std::uint64_t{4} << 30,
                 .cache_seeds = std::vector<OptionPath>(),
                 .tuning_dir = cache_dir.empty() ? cache_dir : cache_dir / "tuning",
                 .remote_cache = "",
                 .remote_cache_key = "",
                 .server = "",
                 .server_token = "",
                 .record = "",
                 .log = LogLevel::warning,
                 .no_compile = false,
                 .max_kernels = 1024,
                 .max_variants = 64};
  overlay_options(given, all);
  return all;
}

void reset_options() {
  const std::scoped_lock lock(options_in_code().mutex);
  options_in_code().values = {};
  logging::set_level(std::nullopt);
}

void check_option_variables() {
  Options unset = {.log = LogLevel::warning};
  fill_from_environment(unset, [](const std::string&, const Error& error) { throw error; });
}

}  // namespace kiln
