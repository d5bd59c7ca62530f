// sort, argsort and topk: every width of entry, and rows on both sides of each change of method.
#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "ops/program_text.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST_CASE("a sort is stable, takes NaN for the largest, and -0.0 for 0.0") {
  const Program program("x: f32[8]", "argsort(x), argsort(x, descending=True), topk(x, 3)");
  program.expect({array_of(f32, {0.0, -NAN, -0.0, kInfinity, NAN, -1, 0.0, -kInfinity})},
                 {array_of(i64, {7, 5, 0, 2, 6, 3, 1, 4}), array_of(i64, {1, 4, 3, 0, 2, 6, 5, 7}),
                  array_of(f32, {NAN, NAN, kInfinity}), array_of(i64, {1, 4, 3})});
}

TEST_CASE("sorting each dtype") {
  std::vector<std::string> parameters;
  std::vector<std::string> results;
  const std::string_view ascending = "bool i16 u32 i64 f16 f64 f8e4m3";
  const std::string_view descending = "i8 u16 i32 u64 bf16 f32";
  add_each(parameters, "x_{0}: {0}[7, 41]", ascending);
  add_each(parameters, "x_{0}: {0}[7, 41]", descending);
  add_each(results, "argsort(x_{})", ascending);
  add_each(results, "argsort(x_{}, descending=True)", descending);
  Program(listed_program(comma_separated(parameters), results)).check_random({}, Values::wide);
}

TEST_CASE("sorting rows of any length") {
  Program program("x: f32[M, N]", "argsort(x)");
  for (const auto& [rows, length] : std::vector<std::pair<int, int>>{
           {0, 5}, {5, 0}, {300, 1}, {300, 2}, {70, 9}, {70, 10}, {9, 100}, {2, 2304}, {2, 2305}}) {
    program.check_random({{"M", rows}, {"N", length}}, Values::wide);
  }
  for (const int length : {4608, 4609, 8192, 8193, 9217, 20000, 37000}) {
    program.check_random({{"M", 2}, {"N", length}}, length % 2 == 0 ? Values::wide : Values::whole);
  }
}

TEST_CASE("sorting along any axis, with the keys computed on the way") {
  Program("x: i32[5, 37, 6]", "sort(x // 3, axis=0), argsort(-x[::-1], axis=1)")
      .check_random({}, Values::ordinary, {.arguments = {Arrangement::padded_rows}});
  Program("x: f64[5000, 3], y: u8[9, 1]", "argsort(x, axis=0), argsort(y), topk(x, 1)[1]")
      .check_random({}, Values::whole);
}

TEST_CASE("a sort may replace its operand") {
  Program("x: i64[3, 50]", "argsort(x)").check_random({}, Values::whole, {.in_place = {{0, 0}}});
}

TEST_CASE("topk keeps any part of a row") {
  Program program("x: f32[M, N], k: u8[K]", "topk(x, K)[1]");
  for (const auto& [length, kept] : std::vector<std::pair<int, int>>{
           {40, 0}, {40, 40}, {1000, 7}, {1025, 1}, {1025, 32}, {20000, 5}, {20000, 4700}}) {
    for (const Values values : {Values::whole, Values::wide}) {
      program.check_random({{"M", 2}, {"N", length}, {"K", kept}}, values);
    }
  }
  Program("x: bf16[3000, 3]", "topk(x, 10, axis=0, largest=False)").check_random();
}

TEST_CASE("topk finds a run of winners, which share groups") {
  std::vector<double> ramp(5000);
  std::iota(ramp.begin(), ramp.end(), 0);
  Program("x: i64[5000]", "topk(x, 100)[1]")
      .expect({array_of(i64, ramp)}, {array_of(i64, {ramp.rbegin(), ramp.rbegin() + 100})});
}

TEST_CASE("the variant for any size sorts short and long rows") {
  Program program("x: f32[M, N]", "topk(x, N - N // 4)[1]");
  for (const int length : {0, 3, 700, 6000, 19000}) {
    program.check_random({{"M", 2}, {"N", length}}, Values::wide, {.any_size = true});
  }
}

TEST_CASE("sorting a million" * doctest::test_suite("large")) {
  Program("x: f32[1000003]", "argsort(x), topk(x, 5000)[1], topk(x, 30000)[1]").check_random();
  Program("x: bf16[100000, 17]", "sort(x)").check_random();
}

TEST_CASE("a row's length needs few sort binaries" * doctest::test_suite("no device")) {
  const ir::Graph graph =
      ops::parse_program(one_line_program("x: f32[M, N]", "argsort(x)"), "test.kiln");
  for (const std::string_view target : {"sm_90a", "gfx942", "cpu:x86-64-v3"}) {
    std::set<std::string> sources;
    for (std::int64_t length = 2; length < 100'000; length = length * 2 + 1) {
      const codegen::Call call = call_of(graph, {HostArray{f32, {3, length}}}, {});
      for (const auto& kernel : codegen::lower(graph, call, parse_target(target), {}).kernels) {
        sources.insert(kernel.text);
      }
    }
    CHECK(sources.size() <= 5);
  }
}

}  // namespace
}  // namespace kiln::test
