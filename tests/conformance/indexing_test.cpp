// Gathers, scatters and updates, and the faults that an index out of range raises.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

TEST_CASE("gathers") {
  Random random(1);
  const Program rows("i: i64[N], w: bf16[V, 72]", "embedding(i, w) * 2");
  for (const std::int64_t count : {0, 1, 333}) {
    rows.check({random.integers(i64, {count}, 0, 49), random.array(bf16, {50, 72})});
  }
  Program("x: f32[17, 33], i: i32[17, 70]", "take_along_axis(x + 1, i, axis=1)")
      .check({random.array(f32, {17, 33}), random.integers(i32, {17, 70}, -33, 32)});
  Program("x: u8[9, 21, 5], i: i16[4, 3]", "take(x, i, axis=1)")
      .check({random.array(u8, {9, 21, 5}), random.integers(i16, {4, 3}, -21, 20)},
             {.arguments = {Arrangement::reversed}});
  Program("x: f32[40, 1000], t: i64[40, 1]", "mean(take_along_axis(log_softmax(x), t, axis=1))")
      .check({random.array(f32, {40, 1000}), random.integers(i64, {40, 1}, 0, 999)});
}

TEST_CASE("scatters") {
  Random random(2);
  const Program rows("x: f32[7, 40], i: i64[N, 40], s: f32[N, 40]", "scatter_add(x, 0, i, s)");
  for (const std::int64_t count : {0, 300}) {
    rows.check({random.array(f32, {7, 40}, Values::whole), random.integers(i64, {count, 40}, 0, 6),
                random.array(f32, {count, 40}, Values::whole)});
  }
  Program("i: i32[70001]", "scatter_add(zeros((5,), i64), 0, i, 1)")
      .check({random.integers(i32, {70001}, 0, 4)});
  Program("x: f64[6, 9], i: i32[6, 50], s: f64[6, 50]", "scatter_add(x * 2, 1, i, s) + 1")
      .check({random.array(f64, {6, 9}), random.integers(i32, {6, 50}, 0, 8),
              random.array(f64, {6, 50})});
}

// An axis of one element makes the test of an index a branch on `i == 0`, inside which ptxas would
// drop the complement of `i`.
TEST_CASE("logic on an index that the kernel also branches on") {
  Random random(6);
  for (const DType dtype : {i16, i64}) {
    Program(fmt::format("x: i64[1], i: {0}[300], b: {0}[300]", dtype_name(dtype)),
            "scatter_add(x, 0, i, astype(~i & b, i64)), take(x, i) ^ ~i")
        .check({array_of(i64, {5}), random.integers(dtype, {300}, -1, 0),
                random.integers(dtype, {300}, 1, 99)});
  }
}

TEST_CASE("a scatter keeps denormals") {
  Random random(5);
  Program("x: f32[300], i: i32[300]", "scatter_add(x * 1e-42, 0, i, x * 1e-42)")
      .check({random.array(f32, {300}, Values::whole), random.integers(i32, {300}, 0, 40)});
}

TEST_CASE("a gather out of range reads 0, raises, and leaves the device usable") {
  const Program program("x: f32[3], i: i64[4]", "take(x, i)");
  const HostArray x = array_of(f32, {5, 6, 7});
  for (const std::int64_t index : {3LL, -4LL, 1LL << 32, -(1LL << 62)}) {
    const Outcome outcome = program.expect(
        {x, array_of(i64, {0, static_cast<double>(index), -1, 1})}, {array_of(f32, {5, 0, 7, 6})});
    CHECK_MESSAGE(mentions(outcome.fault, "index " + std::to_string(index)), outcome.fault);
    CHECK(program.expect({x, array_of(i64, {2, 2, -3, 1})}, {array_of(f32, {7, 7, 5, 6})})
              .fault.empty());
  }
}

TEST_CASE("one bad index among thousands is reported, from any kind of kernel") {
  Random random(3);
  for (const char* result :
       {"take(x, i) * 2", "sum(take(x, i), axis=1)", "cumsum(take(x, i), axis=1)"}) {
    const Program program("x: f32[50], i: i32[9, 1000]", result);
    Arrays inputs = {random.array(f32, {50}, Values::whole),
                     random.integers(i32, {9, 1000}, -50, 49)};
    CHECK(program.check(inputs).fault.empty());
    inputs[1].set(8997, Scalar::from_integer(i32, 77));
    CHECK_MESSAGE(mentions(program.check(inputs).fault, "index 77"), result);
  }
}

TEST_CASE("a scatter out of range drops its update and raises") {
  const Program program("x: i32[3], i: i32[3]", "scatter_add(x, 0, i, x)");
  const HostArray x = array_of(i32, {1, 2, 4});
  CHECK(mentions(program.expect({x, array_of(i32, {2, 3, 2})}, {array_of(i32, {1, 2, 9})}).fault,
                 "index 3"));
  CHECK(program.expect({x, array_of(i32, {0, 0, 0})}, {array_of(i32, {8, 2, 4})}).fault.empty());
}

TEST_CASE("an update that does not fit is dropped whole and raises") {
  const Program program("x: f32[4], v: f32[2], at: i64", "update_slice(x, v, (at,))");
  const HostArray x = array_of(f32, {1, 2, 3, 4});
  const HostArray v = array_of(f32, {8, 9});
  for (const RunOptions& options : {RunOptions{}, RunOptions{.in_place = {{0, 0}}}}) {
    CHECK(mentions(program.expect({x, v, scalar_of(i64, 3)}, {x}, options).fault, "start 3"));
    CHECK(mentions(program.expect({x, v, scalar_of(i64, -1)}, {x}, options).fault, "start -1"));
    CHECK(program.expect({x, v, scalar_of(i64, 2)}, {array_of(f32, {1, 2, 8, 9})}, options)
              .fault.empty());
  }
}

}  // namespace
}  // namespace kiln::test
