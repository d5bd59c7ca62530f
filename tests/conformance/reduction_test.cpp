// Reductions, the compositions built on them, and scans, at sizes that reach every schedule.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "runtime/access.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

constexpr std::initializer_list<std::int64_t> kWidths = {
    1, 3, 31, 32, 33, 63, 64, 65, 257, 768, 1000, 4096, 4097, 20000, 50257, 131072, 151936};

/// Enough rows to fill several blocks, while the whole stays small.
std::int64_t rows_for(std::int64_t width) {
  return std::max<std::int64_t>(2, std::min<std::int64_t>(301, 30000 / width));
}

/// Every reduction at once. Whole numbers make the sum exact, so one lost element shows, and give
/// argmin ties; the other operand puts each extreme anywhere.
class Reductions {
 public:
  Reductions(std::string_view type, std::string_view axis) : program_(text_of(type, axis)) {}

  void check(const Dimensions& dimensions = {}, Arrangement arrangement = Arrangement::dense) {
    const Arrays inputs = {program_.draw(dimensions, Values::whole)[0],
                           program_.draw(dimensions)[1]};
    CHECK(program_.check(inputs, {.arguments = {arrangement}}).undetermined == 0);
  }

 private:
  static std::string text_of(std::string_view type, std::string_view axis) {
    std::vector<std::string> results;
    add_each(results, fmt::format("{{}}, axis={})", axis),
             "sum(whole argmin(whole prod(where(whole<0,-1.0,1.0) max(y min(y argmax(y any(y>2.25 "
             "all(y<2.25");
    return listed_program(fmt::format("whole: {0}, y: {0}", type), results);
  }

  Program program_;
};

TEST_CASE("reductions of rows of any width") {
  Reductions rows("f32[R, C]", "1");
  for (const std::int64_t width : kWidths) {
    rows.check({{"R", rows_for(width)}, {"C", width}});
  }
  rows.check({{"R", 0}, {"C", 64}});
  rows.check({{"R", 20011}, {"C", 3}});
  rows.check({{"R", 29}, {"C", 1000}}, Arrangement::padded_rows);
  rows.check({{"R", 29}, {"C", 1000}}, Arrangement::reversed);
}

TEST_CASE("reductions of columns of any height") {
  Reductions columns("f32[R, C]", "0");
  for (const auto& [rows, width] :
       {std::pair{1, 1}, {3, 4097}, {65, 33}, {1000, 64}, {4097, 31}, {50257, 3}}) {
    columns.check({{"R", rows}, {"C", width}});
  }
}

TEST_CASE("reductions and scans of many columns that fill no whole vectors") {
  // A card of one processor is filled by sizes that the emulator can afford.
  RunOptions options = {.target = runtime::Access::of(device_under_test()).target()};
  options.target->processors = 1;
  const auto check = [&](std::string_view parameters, std::string_view results, Values values) {
    Program(parameters, results).check_random({{"N", 257}, {"W", 2051}}, values, options);
  };
  check("x: f32[260, 2049]", "sum(x, axis=0), argmin(x, axis=0)", Values::whole);
  check("x: i32[3, 171, 1025]", "max(x, axis=1), cumsum(x, axis=1)", Values::wide);
  check("x: f32[N, W], w: f32[W]", "sum(x * w, axis=0) + w, cumsum(x, axis=0)", Values::whole);
  check("x: f16[N, W]", "softmax(x, axis=0)", Values::ordinary);
  check("x: f64[40, 4099]", "x - max(x, axis=0)", Values::ordinary);
}

TEST_CASE("reductions of whole tensors") {
  Reductions whole("f32[N]", "None");
  for (const std::int64_t size : {1, 65, 4097, 300007}) {
    whole.check({{"N", size}});
  }
}

TEST_CASE("reductions of fixed shapes and other dtypes") {
  Reductions("bf16[37, 768]", "1").check();
  Reductions("f16[5003, 4]", "1").check();
  Reductions("f64[67, 65]", "-1").check();
  Reductions("i8[3, 20000]", "1").check();
  Reductions("bf16[2, 50257]", "1").check();
  Reductions("f16[1024, 128]", "0").check();
  Reductions("i64[7, 257, 9]", "1").check();
  Reductions("f32[9, 12, 7, 10]", "(0, 2, 3)").check();
  Reductions("u32[33, 65]", "None").check({}, Arrangement::column_major);
}

TEST_CASE("reductions beside an axis whose size is 0 or 1") {
  Program program("x: f32[5, 7, N]", "sum(x[:, :, :1], axis=0), cumsum(x[:, :, :1], axis=1)");
  for (const std::int64_t size : {0, 1, 3}) {
    program.check_random({{"N", size}}, Values::whole);
  }
}

TEST_CASE("sums and argmax across the lanes of a wave") {
  const Program program("x: f32[N]", "sum(x), argmax(x)");
  // A thread takes up to 16 elements, so it is the longer rows that end in lane 63.
  for (const auto& [count, total] :
       {std::pair{32, 528}, {33, 561}, {64, 2080}, {65, 2145}, {1024, 524800}, {1025, 525825}}) {
    std::vector<double> values(count);
    std::iota(values.begin(), values.end(), 1);
    program.expect({array_of(f32, values)}, {scalar_of(f32, total), scalar_of(i64, count - 1)});
  }
}

TEST_CASE("NaN wins, and a tie takes the first index") {
  const Program program("x: f32[N]", "max(x), argmax(x), min(x), argmin(x)");
  const auto expect = [&](const HostArray& x, double extreme, double position) {
    const Arrays pair = {scalar_of(f32, extreme), scalar_of(i64, position)};
    program.expect({x}, {pair[0], pair[1], pair[0], pair[1]});
  };
  expect(array_of(f32, {NAN, 6, 8}), NAN, 0);
  expect(array_of(f32, {5, 5}), 5, 0);
  expect(array_of(f32, {-INFINITY, -INFINITY, -INFINITY}), -INFINITY, 0);
  HostArray long_row = Random(1).array(f32, {70001});
  for (const std::int64_t position : {70000, 40063, 127}) {
    long_row.set(position, Scalar::from_double(f32, NAN));
    expect(long_row, NAN, static_cast<double>(position));
  }
}

TEST_CASE("small floats accumulate in f32") {
  Program("x: f16[3]", "mean(x)").expect({filled(f16, {3}, 40000)}, {scalar_of(f16, 40000)});
  Program("x: bf16[70000]", "mean(x)").expect({filled(bf16, {70000}, 1)}, {scalar_of(bf16, 1)});
}

TEST_CASE("softmax and norms of rows of any width") {
  Program program("x: f32[R, C], w: f32[C], b: f32[C]",
                  "softmax(x), log_softmax(x), layer_norm(x, w, b), rms_norm(x, w)");
  for (const std::int64_t width : kWidths) {
    program.check_random({{"R", rows_for(width)}, {"C", width}});
  }
}

TEST_CASE("softmax and norms of fixed shapes") {
  Program("x: bf16[N, 1000]", "softmax(x)").check_random({{"N", 19}});
  Program("x: f16[2, 50257]", "log_softmax(x)").check_random();
  Program("x: f16[5, 33, 24]", "softmax(x, axis=1)").check_random();
  Program("x: f64[300, 7]", "softmax(x), var(x, axis=1), std(x, axis=1, ddof=1)").check_random();
  Program("x: bf16[9, 4097], w: bf16[4097]", "layer_norm(x, w, w)")
      .check_random({}, Values::ordinary, {.arguments = {Arrangement::misaligned}});
  Program("x: f32[6, 5, 9, 11], w: f32[5]", "batch_norm(x, None, None, w, w, training=True)")
      .check_random();
  Program("x: f32[64, 96]", "x - mean(x, axis=0) - max(x, axis=1, keepdims=True) / sum(abs(x))")
      .check_random();
}

TEST_CASE("softmax and norms of fixed rows that fill a cluster's registers") {
  Program("x: f32[2, 151936]", "softmax(x)").check_random();
  Program("x: f32[2, 201089], w: f32[201089]", "layer_norm(x, w, w)").check_random();
  Program("x: bf16[1, 300001]", "log_softmax(x)").check_random();
}

TEST_CASE("reductions of several axes whose consumer is transposed") {
  Program("x: bf16[3, 9, 7, 32], w: f32[32]",
          "transpose(group_norm(transpose(x, (0, 3, 1, 2)), 4, w, w), (0, 2, 3, 1))")
      .check_random();
  Program("x: f32[5, N, 12]",
          "transpose(x - max(x, axis=(1, 2), keepdims=True) * "
          "argmax(reshape(x, (5, -1)), axis=1)[:, None, None], (0, 2, 1))")
      .check_random({{"N", 11}});
}

TEST_CASE("softmax does not overflow") {
  HostArray row = filled(f32, {131072}, -INFINITY);
  HostArray halves = filled(f32, {131072}, 0);
  for (const std::int64_t position : {70001, 131071}) {
    row.set(position, Scalar::from_double(f32, 0));
    halves.set(position, Scalar::from_double(f32, 0.5));
  }
  Program("x: f32[131072]", "softmax(x)").expect({row}, {halves});
  const std::vector<double> logits = {0.3, 0.9, -0.7};
  Program("x: f32[3], y: bf16[3]", "softmax(x * 1e14), softmax(y * 1e14)")
      .expect({array_of(f32, logits), array_of(bf16, logits)},
              {array_of(f32, {0, 1, 0}), array_of(bf16, {0, 1, 0})});
}

TEST_CASE("layer norm does not cancel") {
  const Outcome outcome = Program("x: f32[4]", "layer_norm(x, None, None)")
                              .check({array_of(f32, {10000, 10001, 10002, 10003})});
  const std::array expected = {-1.34164, -0.44721, 0.44721, 1.34164};
  for (int i = 0; i < 4; ++i) {
    CHECK(std::abs(outcome.results[0].get(i).to_double() - expected[i]) < 1e-5);
  }
}

TEST_CASE("compositions are within twice PyTorch's error") {
  for (const FixtureGroup& group : load_fixtures("accuracy")) {
    group.check_accuracy(Program(group.program()).check(group.arguments).results);
  }
}

TEST_CASE("scans") {
  Program rows("x: f32[R, C]", "cumsum(x, axis=1)");
  for (const std::int64_t width : {0, 1, 33, 64, 65, 1000, 4097, 131072}) {
    rows.check_random({{"R", rows_for(width + 1)}, {"C", width}}, Values::whole);
  }
  rows.check_random({{"R", 5}, {"C", 1000}});
  Program("x: i32[257, 70]", "cumsum(x, axis=0)").check_random({}, Values::wide);
  Program("x: bf16[3, 700, 5]", "cumsum(x * 2, axis=1) + x").check_random({}, Values::whole);
  Program("x: f64[70001]", "cumprod(x[::-1])").check_random({}, Values::signs);
}

TEST_CASE("a repeated call gives the same bits") {
  Program program("x: f32[R, C]", "sum(x), sum(x, axis=0), softmax(x), cumsum(x, axis=1)");
  const Arrays inputs = program.draw({{"R", 6}, {"C", 20000}});
  const Outcome first = program.check(inputs);
  for (int repeat = 0; repeat < 2; ++repeat) {
    check_identical(first.results, program.run(inputs).results);
  }
}

}  // namespace
}  // namespace kiln::test
