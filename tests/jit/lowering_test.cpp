// What lowering alone decides, for every kind of target and with no device.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <locale>
#include <regex>
#include <set>

#include "base/process.hpp"
#include "jit/from_graph.hpp"
#include "ops/program_text.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

constexpr std::array kTargets = {"sm_90a", "gfx90a", "cpu"};

// The binaries needed for N from 1 to 8192, lowering as a function does: when no guard admits N.
std::size_t binaries_for_sweep(const std::string& text, const Target& target) {
  const ir::Graph graph = ops::parse_program(text, "<text>");
  std::vector<plan::Plan> plans;
  std::set<std::string> sources;
  for (std::int64_t n = 1; n <= 8192; ++n) {
    const auto admits = [&](const plan::Plan& plan) {
      const std::vector<std::int64_t> symbols(plan.symbols.size(), n);
      return std::ranges::all_of(plan.guards, [&](const plan::Guard& guard) {
        const std::int64_t value = guard.value.evaluate(symbols);
        return guard.min <= value && value <= guard.max;
      });
    };
    if (std::ranges::any_of(plans, admits)) {
      continue;
    }
    const codegen::Program program = detail::lower_dense(graph, {{"N", n}}, target);
    REQUIRE(admits(program.plan));
    plans.push_back(program.plan);
    REQUIRE(plans.size() <= 32);
    for (const codegen::KernelSource& kernel : program.kernels) {
      sources.insert(kernel.text);
    }
  }
  return sources.size();
}

void check_sweeps(const std::string& parameters, std::size_t most_binaries) {
  for (const std::string target : kTargets) {
    for (const std::string body :
         {"softmax(x)", "rms_norm(x, w)", "layer_norm(x, w, w)", "gelu(x + w)", "sum(x, axis=-1)",
          "argmax(x, axis=-1)", "sum(x, axis=0)", "sum(x)", "cumsum(x, axis=-1)", "x.T"}) {
      INFO(body, " of ", parameters, " on ", target);
      CHECK(binaries_for_sweep("def f(" + parameters + "): return " + body, parse_target(target)) <=
            most_binaries);
    }
  }
}

std::string source_of(const std::string& text, const std::string& target) {
  const ir::Graph graph = ops::parse_program(text, "<text>");
  return detail::lower_dense(graph, {}, parse_target(target)).kernels.at(0).text;
}

using Widths = std::multiset<int>;

// The bytes of each load from global memory in the source of a program's first kernel.
Widths load_widths(const std::string& text) {
  const std::string source = source_of(text, "sm_90a");
  const std::regex load(R"(load\w*<(\d+)[^;]*buffer\d)");
  Widths widths;
  for (auto found = std::sregex_iterator(source.begin(), source.end(), load);
       found != std::sregex_iterator(); ++found) {
    widths.insert(std::stoi(found->str(1)));
  }
  return widths;
}

// Sets the C and the C++ locale to German, which few machines have ready made.
class DecimalComma {
 public:
  DecimalComma() {
    const ProcessResult made = run_process(std::vector<std::string>{
        find_program("localedef").value(), "-i", "de_DE", "-f", "ISO-8859-1", folder_ / "de_DE"});
    REQUIRE_MESSAGE(made.succeeded, made.output);
    std::locale::global(std::locale("de_DE"));
    REQUIRE(*std::localeconv()->decimal_point == ',');
  }
  DecimalComma(const DecimalComma&) = delete;
  DecimalComma& operator=(const DecimalComma&) = delete;
  ~DecimalComma() { std::locale::global(std::locale::classic()); }

 private:
  TemporaryFolder folder_;
  ScopedVariable path_{"LOCPATH", folder_.path()};
};

}  // namespace

TEST_SUITE_BEGIN("no device");

TEST_CASE("a swept row count needs at most 4 binaries") {
  check_sweeps("x: bf16[N, 4096], w: bf16[4096]", 4);
  check_sweeps("x: f32[N, 768], w: f32[768]", 4);
  check_sweeps("x: f32[N, 50257], w: f32[50257]", 4);
}

TEST_CASE("a swept row width needs at most 12 binaries") {
  check_sweeps("x: bf16[4096, N], w: bf16[N]", 12);
  check_sweeps("x: f32[4096, N], w: f32[N]", 12);
  check_sweeps("x: f32[8, N], w: f32[N]", 12);
}

TEST_CASE("the blocks of a split reduction are all on the card at once") {
  const Target target = parse_target("sm_90a");
  const std::int64_t resident_threads = std::int64_t{target.processors} * 2048;
  for (const std::string text : {"def f(x: f32[32768, N]): return sum(x, axis=0)",
                                 "def f(x: bf16[N, 4194304]): return max(x, axis=1)"}) {
    const ir::Graph graph = ops::parse_program(text, "<text>");
    for (const std::int64_t n : {1, 7, 100, 129, 300, 500, 527, 4096, 4097, 10001}) {
      INFO(text, " at ", n);
      const plan::Plan plan = detail::lower_dense(graph, {{"N", n}}, target).plan;
      const std::vector<std::int64_t> symbols(plan.symbols.size(), n);
      const plan::Launch& first = plan.launches.at(0);
      const std::int64_t threads = first.blocks.evaluate(symbols) * first.threads.evaluate(symbols);
      const bool is_split = plan.launches.size() > 1;
      CHECK(threads > resident_threads / 4);
      CHECK((!is_split || threads <= resident_threads));
    }
  }
}

TEST_CASE("a pooling window's vectors follow memory") {
  CHECK(load_widths("def f(x: bf16[2, 56, 56, 64]):"
                    " return max_pool2d(transpose(x, (0, 3, 1, 2)), 2)") == Widths{16, 16, 16, 16});
}

TEST_CASE("interleaved values, and rows that padding shifts, are loaded as whole vectors") {
  CHECK(load_widths("def f(x: u8[4096, 3]): return x.T") == Widths{16, 16, 16});
  const Widths shifted = load_widths("def f(x: bf16[8, 56, 56]): return avg_pool2d(x, 3, 1, 1)");
  CHECK(shifted.count(16) >= 3);
  CHECK(shifted.count(16) == shifted.size());
}

TEST_CASE("padding of two axes stores no padded array in between") {
  for (const std::string mode : {"edge", "reflect", "wrap"}) {
    const ir::Graph graph = ops::parse_program(
        "def f(x: f32[60, 60]): return pad(x, 2, mode='" + mode + "')", "<text>");
    CHECK(detail::lower_dense(graph, {}, parse_target("sm_90a")).plan.launches.size() == 1);
  }
}

TEST_CASE("a norm loads its row once, though its result is transposed") {
  const auto norm = [](const std::string& order) {
    return load_widths(
        "def f(x: bf16[8, 16, 16, 256]):"
        " return transpose(group_norm(transpose(x, (0, 3, 1, 2)), 8), " +
        order + ")");
  };
  CHECK(norm("(0, 2, 3, 1)") == Widths{16, 16, 16, 16});
  CHECK(norm("(0, 1, 3, 2)") == Widths{16, 16, 16, 16});
}

TEST_CASE("what would cross a large reduction's vectors goes through a transposing copy") {
  const auto launches = [](const std::string& text, std::int64_t n) {
    const ir::Graph graph = ops::parse_program(text, "<text>");
    return detail::lower_dense(graph, {{"N", n}}, parse_target("sm_90a")).plan.launches.size();
  };
  const std::string pool =
      "def f(x: bf16[N, 32, 32, 64]): return max_pool2d(transpose(x, (0, 3, 1, 2)), 2)";
  const std::string filter = "def f(x: f32[N, 5, 64], w: f32[64, 5]): return sum(x * w.T, axis=1)";
  for (const std::string& text : {pool, filter}) {
    INFO(text);
    CHECK(launches(text, 1) == 1);
    CHECK(launches(text, 1000) == 2);
  }
  for (const std::string text :
       {"def f(x: f32[N, 1000, 4]): return transpose(softmax(x), (0, 2, 1))",
        "def f(x: f32[N, 3, 1000]): return transpose(softmax(x, axis=1), (0, 2, 1))",
        "def f(x: f32[N, 64, 64, 3]): return max_pool2d(transpose(x, (0, 3, 1, 2)), 2)"}) {
    INFO("a short axis needs no copy: ", text);
    CHECK(launches(text, 1000) == 1);
  }
  CHECK(launches("def f(x: f32[N, 512, 1024], w: f32[1024, 512]): return sum(x * w.T, axis=2)",
                 1) == 1);
}

TEST_CASE("a row that fills a cluster leaves room for a second block") {
  CHECK(source_of("def f(x: f32[64, 150000]): return softmax(x)", "sm_90a")
            .find("__launch_bounds__(256, 2)") != std::string::npos);
}

TEST_CASE("a costly value is branched around only where its padding is thick") {
  const auto branches = [](const std::string& rows) {
    const std::string text = "def f(x: f32[1000, 64]): return pad(tan(x), (" + rows + ", (0, 0)))";
    return std::regex_search(source_of(text, "sm_90a"),
                             std::regex(R"(const bool v\d+ = !v\d+;\s+if)"));
  };
  CHECK(branches("(0, 1001)"));
  CHECK(branches("(1001, 0)"));
  CHECK(!branches("(0, 1)"));
  CHECK(!branches("(1, 0)"));
}

TEST_CASE("the pieces of a concatenation load what they share once") {
  CHECK(load_widths("def f(x: f32[64, 128]):\n"
                    "    a, b = split(x, 2, axis=1)\n"
                    "    return concatenate([a - b, a + b], axis=1)") == Widths{16, 16});
}

TEST_CASE("temporaries that are never live together share memory") {
  std::string text = "def f(x: f32[N, 64]):\n";
  for (int step = 0; step < 20; ++step) {
    text += "    x = exp(x)\n";
  }
  const ir::Graph graph = ops::parse_program(text + "    return x", "<text>");
  for (const std::string target : kTargets) {
    const plan::Plan plan =
        detail::lower_dense(graph, {{"N", 100}}, parse_target(target), {.fuse = false}).plan;
    CHECK(plan.launches.size() == 20);
    CHECK(plan.workspace_bytes.evaluate(std::array<std::int64_t, 1>{100}) == 2 * 100 * 64 * 4);
  }
}

TEST_CASE("source depends on neither the locale nor the user's names, and includes nothing") {
  const std::string plain =
      "def f(a: f16[A, 4096], b: bf16[A, 4096], c: f64):\n"
      "    return a * 0.333 - 1.5e-7, b / 2.5 + c * 1234.5";
  const std::string renamed =
      "def __global__(threadIdx: f16[float, 4096], int: bf16[float, 4096], define: f64):\n"
      "    return threadIdx * 0.333 - 1.5e-7, int / 2.5 + define * 1234.5";
  std::vector<std::string> expected;
  for (const std::string target : kTargets) {
    expected.push_back(source_of(plain, target));
    CHECK(expected.back().find("#include") == std::string::npos);
    CHECK(source_of(renamed, target) == expected.back());
  }
  const DecimalComma locale;
  for (std::size_t i = 0; i < kTargets.size(); ++i) {
    CHECK(source_of(plain, kTargets[i]) == expected[i]);
  }
}

TEST_SUITE_END();

}  // namespace kiln::test
