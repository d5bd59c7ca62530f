// What is particular to the CPU's schedules. tests/conformance checks their results in general.
#include <doctest/doctest.h>
#include <fmt/core.h>
#include <omp.h>

#include <cmath>
#include <set>

#include "tests/support/program.hpp"
#include "tests/support/search.hpp"

namespace kiln::test {
namespace {

/// For dense arguments of the sizes that `dimensions` gives. It allocates and compiles nothing.
codegen::Program lowered(const Program& program, const Dimensions& dimensions = {}) {
  Arrays shapes;
  for (const ir::NodePtr& input : program.graph().inputs) {
    shapes.push_back({input->dtype, shape_of(*input, dimensions)});
  }
  return codegen::lower(program.graph(), call_of(program.graph(), shapes, {}),
                        parse_target("cpu:x86-64-v4"));
}

int occurrences(const codegen::Program& program, std::string_view text) {
  int count = 0;
  for (const codegen::KernelSource& kernel : program.kernels) {
    count += test::occurrences(kernel.text, text);
  }
  return count;
}

std::int64_t first_launch_blocks(const Program& program) {
  return lowered(program).plan.launches.at(0).blocks.evaluate({});
}

TEST_CASE("every schedule is right at every level of instructions") {
  Program program(listed_program(
      "x: f32[45, 203], h: bf16[45, 203], long: f32[2, 70001], i: i32[45, 203]",
      {"h[:, ::-1] * h[:, :1]", "concatenate([h[:, :5], h], axis=1)", "x.T + astype(h.T, f32)",
       "softmax(h, axis=1)", "softmax(x, axis=0)", "softmax(long, axis=1)", "cumsum(long, axis=1)",
       "cumsum(i, axis=0)", "take_along_axis(h, i, axis=1)", "scatter_add(x, 0, i % 45, x)"}));
  const Arrays inputs = program.draw();
  for (const Target& target : runnable_cpu_targets()) {
    CAPTURE(target.name);
    program.check(inputs, {.target = target});
  }
}

TEST_CASE("transposes of any sides, with whole tiles and parts of them") {
  Program program("x: f32[B, R, C], b: bool[B, R, C], y: f32[B, C, R]",
                  "where(transpose(b, (0, 2, 1)), transpose(x, (0, 2, 1)), y)");
  for (const auto& [rows, columns] :
       {std::pair{1, 1}, {3, 1000}, {1000, 2}, {128, 96}, {129, 97}, {300, 271}, {0, 5}}) {
    program.check_random({{"B", 2}, {"R", rows}, {"C", columns}});
  }
  Program("x: f64[1500, 3], y: u8[5, 900]", "x.T, y.T").check_random();
}

TEST_CASE("large results go past the caches, at any alignment") {
  Program program("x: f32[R, C], w: f32[C]", "x + w, astype(x + w, bf16), x < w");
  CHECK(occurrences(lowered(program, {{"R", 1}, {"C", 1}}), "!nontemporal") == 3);
  program.check_random({{"R", 160}, {"C", 4096}});
  program.check_random({{"R", 40}, {"C", 16387}}, Values::ordinary,
                       {.results = Arrangement::misaligned});
  Program("x: f32[1040, 1024]", "x.T").check_random();
  CHECK(occurrences(lowered(Program("x: f32[65536]", "-x")), "!nontemporal") == 0);
}

TEST_CASE("a costly value is computed once for all the passes that use it") {
  // In turn: on the stack, along and across rows; in the result; in the result, between launches.
  for (const auto& [type, axis] : {std::pair<std::string, int>{"bf16[8, 1024]", 1},
                                   {"f32[8, 1024]", 0},
                                   {"f32[8, 32768]", 1},
                                   {"f32[65536]", 0}}) {
    Program program(fmt::format(R"(def f(x: {}):
    y = arcsinh(abs(astype(x, f32)))
    return astype(y / sum(y, axis={}, keepdims=True), x.dtype)
)",
                                type, axis));
    CHECK_MESSAGE(occurrences(lowered(program), "call float @asinhf") == 1, type);
    program.check_random();
  }
}

TEST_CASE("the error of a sum does not grow with its length") {
  constexpr std::int64_t kLength = 1 << 20;
  const Program program("x: f32[N, 2], y: f32[N]", "sum(x), sum(x, axis=0), cumsum(y)[-1:]");
  const Tensor x = upload(filled(f32, {kLength, 2}, 0.1));
  const Tensor y = upload(filled(f32, {kLength}, 0.1));
  const std::vector<Tensor> results = program.function().call({x, y});
  for (std::size_t number = 0; number < results.size(); ++number) {
    const double exact = double{0.1F} * kLength * (number == 0 ? 2 : 1);
    // One chain of f32 additions would be off by a hundredth.
    CHECK(std::abs(download(results[number]).get(0).to_double() / exact - 1) < 1e-6);
  }
}

TEST_CASE("the number of threads changes no bit") {
  Program program("x: f32[2, 150001], y: f32[700, 600], i: i32[700, 600]",
                  "sum(x), softmax(x, axis=1), cumsum(x, axis=1), sum(y, axis=0), "
                  "scatter_add(y, 0, i % 3, y)");
  const Arrays inputs = program.draw();
  const int usual = omp_get_max_threads();
  omp_set_num_threads(1);
  const Arrays alone = program.check(inputs).results;
  for (const int threads : {2, 7}) {
    omp_set_num_threads(threads);
    check_identical(alone, program.run(inputs).results);
  }
  omp_set_num_threads(usual);
}

TEST_CASE("a small problem is one block, and a large one of any shape is many") {
  for (const std::string result :
       {"exp(x)", "x.T", "sum(x)", "sum(x, axis=0)", "sum(x, axis=1)", "softmax(x, axis=1)",
        "cumsum(x, axis=0)", "cumsum(x, axis=1)"}) {
    CAPTURE(result);
    CHECK(first_launch_blocks(Program("x: f32[64, 100]", result)) == 1);
    for (const std::string type :
         {"x: f32[2, 4000000]", "x: f32[4000000, 2]", "x: f32[3000, 3000]"}) {
      CAPTURE(type);
      CHECK(first_launch_blocks(Program(type, result)) >= 8);
    }
  }
}

TEST_CASE("a swept row count needs at most 4 binaries, and a swept width at most 12") {
  const auto binaries = [](const Program& program) {
    std::set<std::string> sources;
    for (std::int64_t power = 1; power <= 8192; power *= 2) {
      for (const std::int64_t size : {power, power * 3 / 4 + 1}) {
        for (const codegen::KernelSource& kernel : lowered(program, {{"N", size}}).kernels) {
          sources.insert(kernel.text);
        }
      }
    }
    return sources.size();
  };
  for (const std::string result : {"gelu(x + x[0])", "x.T", "sum(x)", "sum(x, axis=0)",
                                   "softmax(x, axis=1)", "cumsum(x, axis=1)"}) {
    CAPTURE(result);
    CHECK(binaries(Program("x: f32[N, 4096]", result)) <= 4);
    CHECK(binaries(Program("x: f32[N, 131072]", result)) <= 4);
    CHECK(binaries(Program("x: f32[4096, N]", result)) <= 12);
  }
}

}  // namespace
}  // namespace kiln::test
