// Whole programs: how many kernels they take, that fusing changes nothing, and updates in place.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

TEST_CASE("these programs are one kernel each") {
  const auto launches = [](std::string_view parameters, std::string_view results) {
    return Program(parameters, results).check_random({{"N", 19}}).launches;
  };
  CHECK(launches("x: bf16[N, 4096], r: bf16[N, 4096], w: bf16[4096]",
                 "x + r, rms_norm(x + r, w)") == 1);
  CHECK(launches("x: f16[N, 768], w: f16[768], b: f16[768]", "gelu(layer_norm(x, w, b))") == 1);
  CHECK(launches("x: f32[N, 257], m: bool[257]", "softmax(where(m, x * 0.125, -inf))") == 1);
  CHECK(launches("x: bf16[N, 512]", "silu(x[:, :256]) * x[:, 256:]") == 1);
  CHECK(launches("x: f32[N, 100]", "mean(x, axis=1), var(x, axis=1), max(x, axis=1)") == 1);
  CHECK(launches(
            "x: bf16[N, 128]",
            "astype(x / max(abs(x), axis=1, keepdims=True) * 448, f8e4m3), max(abs(x), axis=1)") ==
        1);
}

TEST_CASE("fusing changes no bit") {
  for (const char* dtype : {"f32", "bf16"}) {
    const std::string text = one_line_program(fmt::format("a: {0}[N], b: {0}[N], c: {0}[N]", dtype),
                                              "a * b + c, exp(a * b + c)");
    Program fused(text);
    const Arrays inputs = fused.draw({{"N", 4099}});
    const Outcome together = fused.check(inputs);
    const Outcome apart = Program(text, {.fuse = false}).check(inputs);
    CHECK(together.launches == 1);
    CHECK(apart.launches >= 3);
    check_identical(together.results, apart.results);
  }
}

TEST_CASE("more inputs than one kernel's arguments can hold") {
  std::vector<std::string> parameters;
  std::string body = "    total = 0\n";
  for (int number = 0; number < 600; ++number) {
    parameters.push_back(fmt::format("x{}: f32[5]", number));
    body += fmt::format("    total = total + x{}\n", number);
  }
  Program(fmt::format("def f({}):\n{}    return total\n", comma_separated(parameters), body))
      .check_random();
}

TEST_CASE("results that repeat, or are an argument or a constant, are each written") {
  Program("x: i32[70], unused: f32[3]", "x, x + 1, x + 1, full((70,), 7), 2.5").check_random();
}

TEST_CASE("a reduction whose value turns out not to be read") {
  Program("x: f32[40, 9], y: f32[9]", "update_slice(sum(x, axis=0), y, (0,))").check_random();
  Program("x: f32[40, 9]", "argmax(sum(x, axis=0, keepdims=True), axis=0)").check_random();
  Program("x: f32[40, 9]", "update_slice(cumsum(x, axis=0), x[:8], (2,))[3:6]").check_random();
}

TEST_CASE("kernels that were merged for a reduction, and then read it from memory") {
  Program(R"(
def f(x: i16[4, 200, 2]):
    m = all(x < 4, axis=0, keepdims=True)
    return x + (x + m), max(x + m) + m
)")
      .check_random({}, Values::whole);
}

TEST_CASE("an optimiser step in place") {
  Program adam(R"(
def adam(p: f32[N], g: bf16[N], m: f32[N], v: f32[N], rate: f32):
    m = 0.9 * m + 0.1 * g
    v = 0.999 * abs(v) + 0.001 * g * g
    return p - rate * m / (sqrt(v) + 1e-8), m, v
)");
  const RunOptions options = {.in_place = {{0, 0}, {1, 2}, {2, 3}}, .by_value = true};
  CHECK(adam.check_random({{"N", 70001}}, Values::ordinary, options).launches == 1);
}

TEST_CASE("a key-value cache is updated in place") {
  Program program("cache: f16[2, 4, 50, 64], k: f16[2, 4, T, 64], at: i64",
                  "update_slice(cache, k * 2, (0, 0, at))");
  for (const auto& [tokens, at] : {std::pair{1, 0}, {1, 49}, {7, 13}, {0, 50}}) {
    Arrays inputs = program.draw({{"T", tokens}});
    inputs[2] = scalar_of(i64, at);
    CHECK(program.check(inputs, {.in_place = {{0, 0}}, .by_value = true}).launches <= 1);
  }
}

TEST_CASE("an update in place reads the old values, wherever they are") {
  const RunOptions over_first = {.in_place = {{0, 0}}};
  Program("x: f32[70001]", "x[::-1]").check_random({}, Values::ordinary, over_first);
  for (const char* results : {"x.T", "x - x[0]", "softmax(x)", "x + 1, sum(x, axis=0)",
                              "update_slice(x, x[:-1], (1,))"}) {
    Program("x: f32[130, 130]", results).check_random({}, Values::ordinary, over_first);
  }
  Program("x: i32[5000], y: i32[5000]", "y, x")
      .check_random({}, Values::ordinary, {.in_place = {{0, 0}, {1, 1}}});
}

TEST_CASE("costly pieces of a concatenation, which take nested branches, are each read") {
  Program("x: f8e5m2[R, C]",
          "cumsum(concatenate([softmax(x)[:, :1], softmax(x)[:, :1], softmax(x)[:, :1]], axis=1), "
          "axis=1)")
      .check_random({{"R", 33}, {"C", 6}}, Values::whole);
}

TEST_CASE("the variant for any size has every kind of kernel") {
  Program program(listed_program(
      "x: f32[R, C], i: i32[R, C]",
      {"softmax(x)", "sum(x, axis=0)", "sum(x)", "x.T", "cumsum(x, axis=1)", "cumsum(x, axis=0)",
       "take_along_axis(x, i % C, axis=1)", "scatter_add(x, 0, i % R, x)"}));
  for (const auto& [rows, width] : {std::pair{1, 1}, {0, 5}, {67, 129}, {9, 1}, {3, 5000}}) {
    program.check_random({{"R", rows}, {"C", width}}, Values::whole, {.any_size = true});
  }
}

// The other tests of these kinds use the common dtypes.
TEST_CASE("rare dtypes pass through every kind of kernel") {
  for (const char* dtype : {"bool", "i16", "u64", "f8e4m3"}) {
    Program(listed_program(fmt::format("x: {}[37, 160], i: i32[37, 160]", dtype),
                           {"max(x, axis=1)", "argmin(x, axis=1)", "sum(x, axis=0)", "x.T",
                            "cumsum(x, axis=1)", "take_along_axis(x, i % 160, axis=1)",
                            "scatter_add(x, 0, i % 37, x)"}))
        .check_random({}, Values::whole);
  }
}

TEST_CASE("a named dimension is not compiled for again") {
  Program program("x: bf16[N, 256], w: bf16[256]", "rms_norm(x, w)");
  const auto binaries = [] { return statistics().compiled + statistics().cache_hits; };
  const std::int64_t before = binaries();
  for (const std::int64_t rows : {0, 1, 2, 3, 7, 64, 100, 133, 1024, 8192}) {
    program.check_random({{"N", rows}});
  }
  CHECK(binaries() - before <= 4);
}

}  // namespace
}  // namespace kiln::test
