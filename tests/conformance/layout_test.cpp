// Views, strides, alignment, joins, and tensors that are empty.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

TEST_CASE("arguments of every arrangement") {
  Program program("x: bf16[R, C], y: f32[R, C], b: f32[C]", "x * y + b");
  for (int number = 0; number < kArrangementCount; ++number) {
    const auto arrangement = static_cast<Arrangement>(number);
    program.check_random({{"R", 37}, {"C", 72}}, Values::ordinary, {.arguments = {arrangement}});
  }
  program.check_random({{"R", 37}, {"C", 72}}, Values::ordinary,
                       {.results = Arrangement::misaligned});
}

TEST_CASE("a misaligned view after an aligned call of the same shape") {
  Program program("x: bf16[64, 4096]", "x + x");
  program.check_random();
  program.check_random({}, Values::ordinary, {.arguments = {Arrangement::padded_rows}});
  Program("x: bf16[64, 4097]", "x[:, 1:] * 2").check_random();
}

TEST_CASE("every element of a flat tensor of any length is written") {
  Program program("x: u8[N], y: f16[N], z: f64[N]", "x + 1, y * 2, z - y");
  for (const std::int64_t size : {0, 1, 2, 15, 16, 17, 255, 1024, 4097, 65536, 300007}) {
    program.check_random({{"N", size}});
  }
}

TEST_CASE("views of fixed shapes") {
  // The results have one shape, so that they can share a kernel.
  Program(listed_program("x: i32[6, 10, 12]",
                         {"x[:, :, 3]", "x[::-1, ::-1, -1]", "x[:, 4, 1:11]", "x[2, :, ::2].T",
                          "reshape(x, (60, 12))[5::10, 11:1:-1]", "reshape(x.T, (-1, 10))[7:13]",
                          "reshape(transpose(x, (1, 0, 2))[:, :, :1], (6, 10))",
                          "broadcast_to(x[:, :1, 0], (6, 10))", "flip(x, axis=1)[..., 0]",
                          "squeeze(expand_dims(x, 1)[:, :, :, 5:6])",
                          "reshape(arange(60), (6, 10)) + x[0, :, 0]"}))
      .check_random();
}

TEST_CASE("views of named dimensions") {
  Program program(
      "x: f32[A, B, 4]",
      "x[1:, ::-2] + 1, reshape(x, (B, -1)) * A, reshape(transpose(x, (1, 2, 0)), (-1,))[::3]");
  for (const auto& [a, b] : {std::pair{5, 7}, {1, 1}, {0, 3}, {33, 64}}) {
    program.check_random({{"A", a}, {"B", b}});
  }
}

TEST_CASE("transposes") {
  Program named("x: f32[R, C]", "x.T");
  for (const auto& [rows, columns] : {std::pair{1, 1}, {3, 500}, {64, 128}, {65, 33}, {257, 191}}) {
    named.check_random({{"R", rows}, {"C", columns}});
  }
  Program("x: bf16[256, 192]", "x.T").check_random();
  Program("x: u8[131, 259]", "x.T").check_random();
  Program("x: f64[96, 96]", "x.T + x").check_random();
  Program("x: f16[3, 40, 9, 14], b: f16[40]", "relu(transpose(x, (0, 2, 3, 1)) + b)")
      .check_random();
  Program("x: f16[2, 33, 4, 64]", "transpose(x, (0, 2, 1, 3))").check_random();
}

TEST_CASE("transposes into long rows that start between sectors") {
  Program named("x: f32[R, C]", "x.T");
  for (const auto& [rows, columns] :
       {std::pair{319, 70}, {314, 9}, {324, 64}, {17, 70}, {63, 20}}) {
    named.check_random({{"R", rows}, {"C", columns}});
  }
  Program("x: bf16[2, 639, 72], b: bf16[639]", "transpose(x, (0, 2, 1)) + b").check_random();
  Program("x: f64[134, 33], y: f64[33, 134]", "x.T * y, astype(x.T, f32)").check_random();
  Program("x: f32[2052, 5]", "x.T").check_random();
}

TEST_CASE("transposes that part a few interleaved values") {
  Program("x: u8[2, 9, 32, 3], m: f32[3, 1, 1]", "transpose(x, (0, 3, 1, 2)) / 255 - m")
      .check_random();
  Program("x: bf16[2056, 4], y: bf16[4, 2056]", "x.T * y, x[:, ::-1].T").check_random();
  Program named("x: f32[N, 2]", "x.T");
  for (const std::int64_t size : {0, 4, 1001, 3000}) {
    named.check_random({{"N", size}});
  }
  named.check_random({{"N", 64}}, Values::ordinary, {.arguments = {Arrangement::misaligned}});
}

TEST_CASE("joins") {
  Program named("x: f16[A, 24], y: f16[B, 24]", "concatenate([x, y * 2, x[:1]], axis=0)");
  for (const auto& [a, b] : {std::pair{5, 70}, {0, 3}, {4, 0}, {0, 0}}) {
    named.check_random({{"A", a}, {"B", b}});
  }
  Program("x: bf16[19, 64], c: bf16[19, 64]", "concatenate([-x[:, 32:], x[:, :32]], axis=-1) * c")
      .check_random();
  Program("x: i8[7, 13], y: i8[7, 6]", "concatenate([x, y, x[:, ::-1]], axis=1)").check_random();
  Program("x: f32[9, 5]", "stack([x, -x, x * x], axis=-1)").check_random();
}

TEST_CASE("padding") {
  std::vector<std::string> results = {"pad(x, ((1, 2), (3, 1)), constant_values=-1)"};
  add_each(results, "pad(x, ((1, 2), (3, 1)), mode='{}')", "edge reflect wrap");
  Program(listed_program("x: f32[11, 29]", results)).check_random();
  Program("x: i4[3, 4, 8]", "astype(pad(x, 2, mode='edge'), f32)").check_random();
}

TEST_CASE("padding that ends within a vector") {
  Program("x: bf16[3, 5, 32]",
          "avg_pool2d(x, 3, 1, 1), max_pool2d(x, 3, 2, 1), pad(x, ((0, 0), (0, 0), (3, 5))) + 1")
      .check_random();
  Program("x: f32[N, 64], y: f32[N, 3]", "concatenate([y, x[:, 2:], y[:, 1:], x[:, :5]], axis=1)")
      .check_random({{"N", 7}});
  Program("x: u8[4, W]", "pad(x, ((0, 0), (1, 0)), constant_values=9)[:, :-1] - x")
      .check_random({{"W", 48}}, Values::wide);
}

TEST_CASE("pooling") {
  Program("x: f16[2, 3, 17, 20]",
          "max_pool2d(x, 3, stride=2, padding=1), avg_pool2d(x, 3, stride=2, padding=1)")
      .check_random();
}

TEST_CASE("pooling with the channels last") {
  for (const char* type : {"x: bf16[2, 17, 20, 24]", "x: f32[N, 9, 6, 5]"}) {
    Program(type,
            "max_pool2d(transpose(x, (0, 3, 1, 2)), 3, stride=2, padding=1), "
            "transpose(avg_pool2d(transpose(x, (0, 3, 1, 2)), 2), (0, 2, 3, 1))")
        .check_random({{"N", 3}});
  }
}

TEST_CASE("reductions that write across the order in which they read") {
  Program("x: bf16[N, 520]", "softmax(x.T), astype(x.T > max(x, axis=0)[:, None] / 2, i8)")
      .check_random({{"N", 515}});
  Program("x: f16[2, 47, 94, 63]", "max_pool2d(transpose(x, (0, 3, 1, 2)), (1, 2))").check_random();
}

TEST_CASE("a reduction's small operand lies across its vectors") {
  Program("x: bf16[N, 30, 27, 24], w: bf16[24, 1, 3, 3]",
          "transpose(conv2d(transpose(x, (0, 3, 1, 2)), w, padding=1, groups=24), (0, 2, 3, 1))")
      .check_random({{"N", 2}}, Values::whole);
}

TEST_CASE("empty tensors launch nothing") {
  const Outcome outcome =
      Program("x: f32[3, 4, 0, 5]", "x + 1, sum(x, axis=1), x.T, softmax(x), cumsum(x, axis=2)")
          .check_random();
  CHECK(outcome.launches == 0);
  CHECK(outcome.results[1].shape == Sizes{3, 0, 5});
  CHECK(Program("x: f32[N, 8]", "x * 2").check_random({{"N", 0}}).launches == 0);
}

TEST_CASE("reducing an empty axis gives the identity") {
  const Arrays expected = {filled(f32, {5}, 0), filled(f32, {5}, 1), filled(boolean, {5}, 0),
                           filled(boolean, {5}, 1)};
  for (const char* parameters : {"x: f32[5, 0]", "x: f32[5, N]"}) {
    Program(parameters, "sum(x, axis=1), prod(x, axis=1), any(x, axis=1), all(x, axis=1)")
        .expect({filled(f32, {5, 0}, 0)}, expected);
  }
}

}  // namespace
}  // namespace kiln::test
