// Matrix products, each under every schedule that a tuner may choose. The emulator is slow, and so
// takes one of the likeliest, unless KILN_MATMUL_SHAPES sets the number of random shapes.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/environment.hpp"
#include "tests/conformance/schedules.hpp"
#include "tests/support/environment.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

using enum Arrangement;

std::string named_operands(std::string_view dtype) {
  return fmt::format("a: {0}[M, K], b: {0}[K, N]", dtype);
}

std::string fixed_operands(std::string_view dtype, std::int64_t m, std::int64_t n, std::int64_t k) {
  return fmt::format("a: {0}[{1}, {3}], b: {0}[{3}, {2}]", dtype, m, n, k);
}

void check_random(Program program, const Dimensions& dimensions = {},
                  Values values = Values::ordinary, const RunOptions& options = {}) {
  check_schedules(program, program.draw(dimensions, values), options);
}

constexpr std::array kTargets = {"sm_90a", "sm_80", "gfx942", "gfx1100", "cpu:x86-64-v3"};

constexpr std::array kEpilogues = {
    "gelu(linear(x, w, c))",
    "r + linear(x, w, c)",
    "silu(x @ w.T) * (x @ u.T)",
    "(linear(x, w, out_dtype=f32) * s * t).astype(f16)",
    "linear(x, w, c), relu(linear(x, w, c))",
    "where(arange(M)[:, None] >= arange(w.shape[0]), x @ w.T, -inf).T",
};

std::string epilogue_operands(int n, int k) {
  return fmt::format(
      "r: bf16[M, {0}], x: bf16[M, {1}], w: bf16[{0}, {1}], u: bf16[{0}, {1}], c: bf16[{0}], "
      "s: f32[M, 1], t: f32",
      n, k);
}

TEST_CASE("matmul in all four layouts") {
  const Program program(fixed_operands("bf16", 136, 72, 200), "a @ b");
  for (const Arrangement left : {dense, column_major}) {
    for (const Arrangement right : {dense, column_major}) {
      check_random(program, {}, Values::ordinary, {.arguments = {left, right}});
    }
  }
}

TEST_CASE("matmul of odd sizes, strided and misaligned") {
  const Dimensions sizes = {{"M", 67}, {"N", 45}, {"K", 131}};
  const Program halves(named_operands("f16"), "a @ b");
  check_random(halves, sizes);
  check_random(halves, sizes, Values::whole,
               {.arguments = {padded_rows, misaligned}, .results = misaligned});
  check_random(halves, sizes, Values::whole, {.any_size = true});
  const Program singles(named_operands("f32"), "a @ b");
  check_random(singles, sizes, Values::ordinary, {.arguments = {every_other, reversed}});
  check_random(singles, sizes, Values::whole, {.arguments = {repeated, padded_rows}});
}

TEST_CASE("matmul in every precision") {
  const auto check = [](std::string_view dtype, std::string_view results) {
    const Program program(fixed_operands(dtype, 72, 48, 272), results);
    for (const Values values : {Values::ordinary, Values::whole}) {
      check_random(program, {}, values, {.arguments = {dense, column_major}});
    }
  };
  for (const char* dtype : {"f64", "f32", "f8e4m3", "f8e5m2", "i8", "u8", "i64", "bool"}) {
    check(dtype, "a @ b");
  }
  check("f32", "matmul(a, b, tf32=True)");
  check("f16", "matmul(a, b, out_dtype=f32)");
  check_random({fixed_operands("i8", 40, 24, 50), "a @ b"}, {}, Values::wide);
}

TEST_CASE("matmul with sm_80's instructions") {
  const std::optional<Target> target = older_target();
  if (!target) {
    return skip("running an older card's instructions needs an NVIDIA GPU newer than sm_80");
  }
  const auto check = [&](Program program, Values values, Arrangement left, Arrangement right) {
    check_schedules(program, program.draw({{"M", 130}}, values),
                    {.arguments = {left, right}, .target = target}, 4);
  };
  // There are more steps than stages, and the last tile is ragged along every axis.
  const auto operands = [](const char* dtype) { return fixed_operands(dtype, 136, 72, 1040); };
  for (const Arrangement left : {dense, column_major}) {
    for (const Arrangement right : {dense, column_major}) {
      check({operands("bf16"), "a @ b"}, Values::whole, left, right);
    }
  }
  for (const char* dtype : {"f16", "f64", "f8e4m3", "i8"}) {
    check({operands(dtype), "a @ b"}, Values::whole, dense, column_major);
  }
  check({operands("f32"), "matmul(a, b, tf32=True)"}, Values::whole, dense, column_major);
  check({fixed_operands("f16", 67, 45, 131), "a @ b"}, Values::whole, padded_rows, misaligned);
  check({epilogue_operands(72, 520), "r + silu(x @ w.T) * (x @ u.T)"}, Values::ordinary, dense,
        dense);
}

TEST_CASE("matmul of one row of tiles, whose widths are finer") {
  for (const auto& [dtype, results] : {std::pair("f8e4m3", "a @ b"), std::pair("i8", "a @ b"),
                                       std::pair("f32", "matmul(a, b, tf32=True)")}) {
    check_random({fixed_operands(dtype, 40, 88, 144), results}, {}, Values::whole,
                 {.arguments = {dense, column_major}});
  }
}

TEST_CASE("matmul keeps NaN and infinity to their own rows and columns") {
  for (const char* dtype : {"bf16", "f32"}) {
    Program program(fixed_operands(dtype, 40, 24, 37), "a @ b");
    Arrays inputs = program.draw({}, Values::signs);
    inputs[0].set(5 * 37, Scalar::from_double(f64, NAN));
    inputs[0].set(9 * 37 - 1, Scalar::from_double(f64, HUGE_VAL));
    inputs[1].set(36 * 24 + 23, Scalar::from_double(f64, -HUGE_VAL));
    check_schedules(program, inputs);
  }
}

TEST_CASE("matmul of batches, broadcast and of vectors") {
  check_random({"q: bf16[B, 24, 3, 32], k: bf16[B, 40, 3, 32]", "einsum('bshd,bthd->bhst', q, k)"},
               {{"B", 2}});
  check_random({"a: f32[2, 1, 9, 17], b: f32[3, 17, 5], v: f32[17]", "a @ b, v @ b, a @ v, v @ v"});
  check_random({"x: f16[B, S, 32], w: f16[24, 32], c: f16[24]", "linear(x, w, c)"},
               {{"B", 3}, {"S", 11}});
  check_random({"a: f32[N, N], v: f32[N]", "einsum('ii,ij,j', a, a, v)"}, {{"N", 13}});
}

TEST_CASE("a matmul of no terms is zeros, and one of no rows is empty") {
  const Arrays empty = {filled(f32, {2, 0}, 1), filled(f32, {0, 3}, 1)};
  Program(fixed_operands("f32", 2, 3, 0), "a @ b").expect(empty, {filled(f32, {2, 3}, 0)});
  const Program named(named_operands("bf16"), "a @ b + 1");
  check_random(named, {{"M", 2}, {"N", 3}, {"K", 0}});
  check_random(named, {{"M", 0}, {"N", 8}, {"K", 8}});
}

TEST_CASE("matmul with epilogues") {
  for (const std::string_view results : kEpilogues) {
    RunOptions options = {.by_value = true};
    if (results.starts_with("r +")) {
      options.in_place = {{0, 0}};
    }
    check_random({epilogue_operands(72, is_emulated() ? 72 : 520), results}, {{"M", 130}},
                 Values::ordinary, options);
  }
}

TEST_CASE("what follows a matmul joins its kernel" * doctest::test_suite("no device")) {
  for (const std::string results : kEpilogues) {
    const ir::Graph graph = parsed(one_line_program(epilogue_operands(4096, 1024), results));
    for (const std::string target : {"sm_90a", "sm_80", "gfx942", "cpu"}) {
      const codegen::Program lowered =
          codegen::lower(graph, dense_call(graph, {{"M", 4096}}), parse_target(target));
      // Operands may be laid out afresh first, but nothing comes after.
      const auto multiplies = [&](const plan::Launch& launch) {
        return lowered.kernels[launch.kernel].entry.ends_with("matmul");
      };
      const std::vector<plan::Launch>& launches = lowered.plan.launches;
      CHECK_MESSAGE(std::ranges::find_if(launches, multiplies) == launches.end() - 1, target, ": ",
                    results);
      CHECK_MESSAGE((launches.size() == 1 || target != "sm_90a"), results);
    }
  }
}

TEST_CASE("a matmul of one row unpacks int4 as it reads" * doctest::test_suite("no device")) {
  const ir::Graph graph = parsed(
      one_line_program("x: bf16[1, 4096], w: i4[8192, 4096], s: bf16[8192, 32], z: bf16[8192, 32]",
                       "linear(x, dequantize(w, s, z))"));
  for (const std::string target : kTargets) {
    const plan::Plan plan = codegen::lower(graph, dense_call(graph, {}), parse_target(target)).plan;
    CHECK_MESSAGE(plan.workspace_bytes.evaluate({}) < 8192 * 4096 / 8, target);
  }
}

TEST_CASE("a matmul among other operations") {
  check_random({"x: f16[40, 32], w: f16[32, 32]", "softmax(rms_norm(x) @ w) @ w.T"});
  check_random({"x: f32[40, 32], w: f32[32, 48]",
                "(x @ w)[::2, :24] * (x @ w)[1::2, 24:], transpose(reshape(x @ w, (40, 3, 16)), "
                "(1, 0, 2))"});
  // Each tile reads elements that others write.
  check_random({fixed_operands("f32", 150, 150, 150), "a @ b"}, {}, Values::whole,
               {.in_place = {{0, 1}}});
}

TEST_CASE("matmul of few rows, or of few tiles and many terms") {
  const Program few_rows("x: bf16[M, 520], w: bf16[200, 520], c: bf16[200]",
                         "relu(linear(x, w, c))");
  for (const std::int64_t rows : {1, 3, 16}) {
    check_random(few_rows, {{"M", rows}});
  }
  const Program deep(
      fixed_operands("f16", 40, 24, is_emulated() ? 1030 : 8200) + ", r: f16[40, 24]", "a @ b + r");
  check_random(deep, {}, Values::whole, {.in_place = {{0, 2}}});
}

TEST_CASE("matmul of quantised operands") {
  const Program int4("x: bf16[M, 256], w: i4[72, 256], s: bf16[72, 2], z: bf16[72, 2]",
                     "linear(x, dequantize(w, s, z))");
  check_random(int4, {{"M", 1}});
  check_random(int4, {{"M", 70}});
  check_random({"x: f16[5, 96], w: i4[24, 96], u: i4[24, 96], s: f16[24, 3]",
                "linear(x, dequantize(w, s)) * linear(x, dequantize(u, s, s))"});
  check_random({"x: bf16[3, 40], w: i4[40, 128], s: bf16[40, 2]", "x @ dequantize(w, s)"});
  check_random({"x: f16[2, K], w: i4[7, K], s: f16[7, G]", "linear(x, dequantize(w, s))"},
               {{"K", 90}, {"G", 6}});
  check_random({"x: f16[4, 128], w: i8[40, 128], s: f16[40, 1]", "linear(x, dequantize(w, s))"});
  check_random({"x: f32[70, 128], w: f8e4m3[40, 128], s: f32[40]",
                "(quantize(x, 0.01, f8e4m3) @ w.T * 0.01 * s).astype(bf16), quantize(x, 0.3, i4)"});
}

// Several tiles and slices of the depth, each ending in a part of one, for every set of registers.
TEST_CASE("matmul at the edges of the CPU's blocks") {
  if (device_under_test().name() != "cpu") {
    return;
  }
  const Program plain(named_operands("f32"), "a @ b");
  const Program gated("x: bf16[M, K], w: i8[N, K], u: i8[N, K], s: bf16[N, 1]",
                      "linear(x, dequantize(w, s), out_dtype=f32) * "
                      "linear(x, dequantize(u, s), out_dtype=f32)");
  const Dimensions many = {{"M", 277}, {"N", 291}, {"K", 263}};
  const Dimensions few = {{"M", 7}, {"N", 37}, {"K", 2100}};
  for (const Target& target : runnable_cpu_targets()) {
    for (const Arrangement layout : {dense, column_major}) {
      check_random(plain, many, Values::whole, {.arguments = {layout}, .target = target});
      check_random(gated, few, Values::signs, {.arguments = {layout}, .target = target});
    }
  }
  check_random(gated, many, Values::signs);
  check_random(plain, {{"M", 13}, {"N", 1100}, {"K", 35}}, Values::whole);
  check_random(plain, {{"M", 300}, {"N", 3}, {"K", 70}}, Values::whole,
               {.arguments = {dense, column_major}});
  check_random({"a: f64[B, 9, 70], b: f64[B, 70, 5]", "a @ b"}, {{"B", 300}}, Values::whole);
  check_random({"a: f32[40, 70], b: f32[40, 70]", "einsum('bk,bk->b', a, b)"});
}

TEST_CASE("matmul of a batch of 70000" * doctest::test_suite("large")) {
  check_random({"a: f32[70000, 2, 3], b: f32[70000, 3, 2]", "a @ b"});
  check_random({"a: bf16[70000, 1, 8], b: bf16[70000, 8, 8]", "a @ b"});
}

// In parts, which can run side by side or be taken up again after a sanitizer's time is up.
void check_random_shapes(int part) {
  constexpr int kParts = 3;
  const int count = std::stoi(environment("KILN_MATMUL_SHAPES")
                                  .value_or(is_real_gpu() ? "30" : (is_emulated() ? "5" : "16")));
  const std::int64_t most_products = is_real_gpu() ? 1 << 28 : (is_emulated() ? 1 << 20 : 1 << 24);
  Random random(5);
  for (int done = 0; done < count;) {
    const std::int64_t step = random.one_in(3) ? 1 : 16;
    const auto any_size = [&] {
      const std::int64_t most = random.pick({20, 300, 1500, 8192});
      return (random.between(1, most) + step - 1) / step * step;
    };
    const std::int64_t m = random.one_in(5) ? random.between(1, 17) : any_size();
    const std::int64_t n = any_size();
    const std::int64_t k = any_size();
    if (m * n * k > most_products || std::max({m * n, m * k, n * k}) > most_products / 64) {
      continue;
    }
    const char* dtype = random.pick({"bf16", "bf16", "bf16", "f16", "f32", "f64", "f8e4m3", "i8"});
    const std::string rows = random.one_in(2) ? "M" : std::to_string(m);
    Program program(
        fmt::format("a: {0}[{1}, {3}], b: {0}[{3}, {2}], c: i8[{2}]", dtype, rows, n, k),
        "a @ b + c");
    RunOptions options = {
        .arguments = {random.pick({dense, column_major}), random.pick({dense, column_major})}};
    if (done % 3 == 2) {
      options.target = older_target();
    }
    if (done++ * kParts / count == part) {
      check_schedules(program, program.draw({{"M", m}}, Values::whole), options);
    }
  }
}

TEST_CASE("matmul of random shapes, the first third") {
  check_random_shapes(0);
}

TEST_CASE("matmul of random shapes, the second third") {
  check_random_shapes(1);
}

TEST_CASE("matmul of random shapes, the last third") {
  check_random_shapes(2);
}

TEST_CASE("matmul for every M takes few binaries" * doctest::test_suite("no device")) {
  const ir::Graph graph =
      parsed(one_line_program("a: bf16[M, 4096], w: bf16[4096, 4096]", "a @ w.T"));
  for (const std::string target : kTargets) {
    std::vector<plan::Plan> plans;
    std::set<std::string> binaries;
    for (std::int64_t rows = 1; rows <= 16384 && plans.size() <= 64; ++rows) {
      const auto holds = [&](const plan::Guard& guard) {
        const std::int64_t value = guard.value.evaluate(std::array{rows});
        return guard.min <= value && value <= guard.max;
      };
      const auto serves = [&](const plan::Plan& plan) {
        return std::ranges::all_of(plan.guards, holds);
      };
      if (std::ranges::none_of(plans, serves)) {
        codegen::Program lowered =
            codegen::lower(graph, dense_call(graph, {{"M", rows}}), parse_target(target));
        for (const codegen::KernelSource& kernel : lowered.kernels) {
          binaries.insert(kernel.text);
        }
        plans.push_back(std::move(lowered.plan));
      }
    }
    CHECK_MESSAGE(plans.size() <= 64, target);
    CHECK_MESSAGE(binaries.size() <= 16, target);
  }
}

}  // namespace
}  // namespace kiln::test
