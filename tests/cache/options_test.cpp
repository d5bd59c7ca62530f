#include "kiln/options.hpp"

#include "base/byte_size.hpp"
#include "base/log.hpp"
#include "base/url.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

struct FreshOptions {
  ~FreshOptions() { reset_options(); }
};

TEST_CASE_FIXTURE(FreshOptions, "what is set in code wins over the environment, field by field") {
  const ScopedVariable folder("KILN_CACHE_DIR", "/from/environment");
  const ScopedVariable tuning("KILN_TUNING_DIR", nullptr);
  const ScopedVariable size("KILN_CACHE_SIZE", "2M");
  const ScopedVariable seeds("KILN_CACHE_SEEDS", "/a::/b");
  const ScopedVariable forbidden("KILN_NO_COMPILE", "1");
  CHECK(options().cache_seeds == std::vector<std::filesystem::path>{"/a", "/b"});
  CHECK(options().no_compile == true);

  set_options({.cache_dir = "/from/code", .no_compile = false});
  set_option("cache_seeds", "");
  set_option("max_kernels", "7");
  const Options all = options();
  CHECK(all.cache_dir == "/from/code");
  CHECK(all.tuning_dir == "/from/code/tuning");
  CHECK(all.cache_size == 2U << 20);
  CHECK(all.cache_seeds->empty());
  CHECK(all.no_compile == false);
  CHECK(all.max_kernels == 7U);

  reset_options();
  CHECK(options().cache_dir == "/from/environment");
}

TEST_CASE_FIXTURE(FreshOptions, "the log's level can be set in code") {
  const ScopedVariable level("KILN_LOG", nullptr);
  set_options({.log = LogLevel::info});
  CHECK(standard_error_of([] { logging::info("heard"); }) == "kiln: info: heard\n");
  reset_options();
  CHECK(standard_error_of([] { logging::info("heard"); }).empty());
}

TEST_CASE_FIXTURE(FreshOptions, "a bad option is named, and sets nothing") {
  const auto refuses = [](const char* name, const char* value, const char* words) {
    check_fails(ErrorKind::argument, words, [&] { set_option(name, value); });
  };
  refuses("cache_sise", "1", "the options are cache_dir, cache_size");
  refuses("cache_size", "lots", "cache_size: 'lots' is not a size");
  refuses("log", "loud", "debug, info");
  refuses("max_kernels", "-1", "not a count");
  refuses("max_variants", "0", "at least one");
  refuses("remote_cache", "rediss://localhost", "TLS");
  refuses("remote_cache_key", "short", "16 bytes");
  refuses("server", "http://localhost:99999", "port");
  refuses("server_token", "a\r\nb", "printable");
  check_fails(ErrorKind::argument,
              "server: ", [] { set_options({.cache_size = 5, .server = "?"}); });
  CHECK(options().cache_size != 5U);

  const ScopedVariable size("KILN_CACHE_SIZE", "lots");
  const std::string warning = standard_error_of([] {
    CHECK(options().cache_size == std::uint64_t{4} << 30);
    options();
  });
  CHECK(std::ranges::count(warning, '\n') == 1);
  CHECK(warning.find("KILN_CACHE_SIZE") != std::string::npos);
}

TEST_CASE("sizes are read as people write them") {
  CHECK(parse_byte_size("0") == 0);
  CHECK(parse_byte_size("1000000") == 1'000'000);
  for (const char* text : {"1.5M", "1536k", "1.5MiB", "1.5 MB", "1572864B"}) {
    CHECK(parse_byte_size(text) == 1'572'864);
  }
  for (const char* text : {"", "M", "-1", "1X", "1MM", "1e9", "nan", "inf", "99999999T"}) {
    check_fails(ErrorKind::argument, "is not a size", [&] { parse_byte_size(text); });
  }
}

TEST_CASE("addresses are taken apart, and a password is never repeated") {
  const Url url = parse_redis_url("redis://me:p%40ss:@word@[::1]:7000/3");
  CHECK(url.user == "me");
  CHECK(url.password == "p@ss:@word");
  CHECK(url.address() == "[::1]:7000");
  CHECK(url.path == "3");
  CHECK(parse_redis_url("redis://localhost/").address() == "localhost:6379");
  CHECK(parse_http_url("http://localhost/a/b/").path == "a/b");
  for (const char* text : {"redis://:secret@", "redis://:secret@localhost/x",
                           "redis://:secret%@localhost", "redis://:secret@[::1", "secret"}) {
    try {
      parse_redis_url(text);
      FAIL_CHECK(text);
    } catch (const Error& error) {
      CHECK(std::string(error.what()).find("secret") == std::string::npos);
    }
  }
  for (const char* host : {"localhost", "127.0.0.1", "127.9.8.7", "::1"}) {
    CHECK(is_loopback(host));
  }
  for (const char* host : {"", "0.0.0.0", "::", "127.0.0.1.invalid", "localhost.invalid"}) {
    CHECK_FALSE(is_loopback(host));
  }
}

}  // namespace
}  // namespace kiln::test
