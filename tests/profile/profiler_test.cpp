#include <doctest/doctest.h>

#include <algorithm>
#include <set>
#include <thread>

#include "jit/profile/watch.hpp"
#include "kiln/kiln.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/program.hpp"
#include "tests/support/search.hpp"

namespace kiln::test {
namespace {

using Names = std::vector<std::string>;

Tensor ones_of(const Sizes& shape, DType dtype = f32) {
  return upload(filled(dtype, shape, 1));
}

Profile profile_of(const std::string& text, ListView<Argument> arguments,
                   const JitOptions& options = {}) {
  Profiler profiler;
  Function::parse(text, "", options).call(arguments);
  return profiler.stop();
}

}  // namespace

TEST_CASE("a profile has each launch's source operations, bytes, arithmetic and time") {
  const Profile profile = profile_of(
      "def layer(x: f32[N, 32], w: f32[32, 48]):\n    return cumsum(relu(x @ w), axis=0)",
      {ones_of({20, 32}), ones_of({32, 48})});
  REQUIRE(profile.launches.size() >= 2);
  const ProfiledLaunch& product = profile.launches.front();
  CHECK(product.function == "layer");
  CHECK(product.device == device_under_test().name());
  CHECK(has(product.computes, "matmul"));
  CHECK(std::set(product.reads.begin(), product.reads.end()) == std::set<std::string>{"w", "x"});
  const ProfiledLaunch& scan = profile.launches.back();
  CHECK(scan.writes == Names{"result 0"});
  CHECK(scan.call == product.call);
  CHECK(scan.start >= product.start + product.seconds * 0.99 - 1e-6);

  std::int64_t operations = 0;
  for (const ProfiledLaunch& launch : profile.launches) {
    operations += launch.operations;
    CHECK(launch.kernel.starts_with("kiln_"));
    CHECK(launch.seconds > 0);
    CHECK(launch.share_of_ceiling() > 0);
    CHECK((launch.registers > 0) == (launch.device != "cpu"));
  }
  CHECK(operations == 20 * 48 * (2 * 32 + 1 + 1));
  CHECK(std::ranges::none_of(profile.compilations, [](const Profile::Compilation& compilation) {
    return compilation.event.seconds <= 0;
  }));
}

TEST_CASE("bytes count what is touched, once each way") {
  const auto bytes_of = [](const std::string& results, const JitOptions& options = {}) {
    const Profile profile = profile_of("def f(x: f32[100, 8], i: i64[3]): return " + results,
                                       {ones_of({100, 8}), ones_of({3}, i64)}, options);
    REQUIRE(profile.launches.size() == 1);
    return profile.launches[0].bytes;
  };
  CHECK(bytes_of("x * x + 1") == 2 * 3200);
  CHECK(bytes_of("x * x + 1", {.in_place = {{0, 0}}}) == 2 * 3200);
  CHECK(bytes_of("x[:10] * 2") == 2 * 320);
  CHECK(bytes_of("astype(sum(x, axis=1), f16)") == 3200 + 200);
  CHECK(bytes_of("take(x, i, axis=0)") == 24 + 2 * 96);
}

TEST_CASE("a profiler sees every thread and custom kernels, and only while it runs") {
  const Tensor x = ones_of({8});
  const auto negate = jit([](Expr a) { return -a; });
  const Kernel copy = Kernel::parse(
      "__global__ void copy(float* to, const float* from) { to[threadIdx.x] = from[threadIdx.x]; "
      "}");
  negate(x);
  Profiler outer;
  negate(x);
  {
    Profiler inner;
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&] { negate(Stream(x.device()), x); });
    }
    threads.clear();
    CHECK(inner.stop().launches.size() == 4);
    const Profiler abandoned;
  }
  copy.launch(Grid::dynamic(1, 8), {ones_of({8}), x});
  const Profile profile = outer.stop();
  negate(x);
  REQUIRE(profile.launches.size() == 6);
  CHECK(profile.launches.back().kernel == "copy");
  CHECK(profile.launches.back().reads == Names{"from"});
  CHECK(profile.launches.back().bytes == 64);
  CHECK(profile.launches.back().threads == 8);
  check_fails(ErrorKind::argument, "stopped already", [&] { outer.stop(); });
  if (is_gpu_sanitized()) {
    return skip("compute-sanitizer listens to NVTX, so calls stay watched");
  }
  CHECK_FALSE(profiling::is_watched());
}

TEST_SUITE_BEGIN("no device");

TEST_CASE("the share of the ceiling is that of whichever limit is nearer") {
  ProfiledLaunch launch = {.kernel = "k", .seconds = 2, .bytes = 100, .operations = 3000};
  CHECK(launch.share_of_ceiling() == 0);
  launch.ceiling = {.bytes_per_second = 100, .operations_per_second = 6000};
  CHECK(launch.share_of_ceiling() == 0.5);
  CHECK(has(Profile{{launch}}.to_text(), "50% memory"));
  launch.ceiling.operations_per_second = 2000;
  CHECK(has(Profile{{launch}}.to_text(), "75% compute"));
}

TEST_CASE("names stay text in a report and in a trace, and an empty profile has both") {
  const std::string name = "<script>\"&{{table}}\xff";
  const Profile profile = {{{.function = name,
                             .kernel = name,
                             .computes = name,
                             .schedule = name,
                             .reads = {name},
                             .writes = {name},
                             .device = name,
                             .seconds = 1,
                             .bytes = 1,
                             .operations = 1}}};
  CHECK_FALSE(has(profile.to_html(), "<script"));
  CHECK(has(profile.to_html(), "&#60;script&#62;&#34;&#38;{{table}}"));
  CHECK(has(profile.to_trace(), R"(<script>\"&{{table}})"));
  CHECK(has(Profile().to_html(), "Launches: 0"));
  CHECK(has(Profile().to_trace(), "\"traceEvents\":[\n]"));
}

TEST_SUITE_END();

}  // namespace kiln::test
