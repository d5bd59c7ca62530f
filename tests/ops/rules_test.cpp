// Promotion, and the mistakes that operations refuse, in text and in C++.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <array>
#include <sstream>

#include "kiln/ops.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view kOperands =
    "b: bool[2], u: u8[2], i: i32[2], h: f16[2], w: u32[2], e: f8e4m3[2], q: i4[2], s: f64, k: i64";

TEST_CASE("tensors promote as PyTorch's do") {
  // torch.promote_types of the dtypes in the first row.
  constexpr std::array<std::string_view, 10> kTable = {
      "bool u8   i8   i16  i32  i64  f16 bf16 f32 f64",
      "u8   u8   i16  i16  i32  i64  f16 bf16 f32 f64",
      "i8   i16  i8   i16  i32  i64  f16 bf16 f32 f64",
      "i16  i16  i16  i16  i32  i64  f16 bf16 f32 f64",
      "i32  i32  i32  i32  i32  i64  f16 bf16 f32 f64",
      "i64  i64  i64  i64  i64  i64  f16 bf16 f32 f64",
      "f16  f16  f16  f16  f16  f16  f16 f32  f32 f64",
      "bf16 bf16 bf16 bf16 bf16 bf16 f32 bf16 f32 f64",
      "f32  f32  f32  f32  f32  f32  f32 f32  f32 f64",
      "f64  f64  f64  f64  f64  f64  f64 f64  f64 f64"};
  for (const std::string_view row : kTable) {
    std::istringstream columns{std::string(kTable[0])};
    std::istringstream results{std::string(row)};
    for (std::string column, result; columns >> column && results >> result;) {
      check_types(fmt::format("a: {}[2], b: {}[2]", row.substr(0, row.find(' ')), column),
                  {{"a * b, where(a, a, b), stack([a, b])[0]",
                    fmt::format("{0}[2], {0}[2], {0}[2]", result)}});
    }
  }
}

TEST_CASE("literals and rank-0 values count only if they are of a higher kind") {
  check_types(kOperands, {
                             {"h + 1.5, h * s, h + k", "f16[2], f16[2], f16[2]"},
                             {"u + 1, u + k, w + 1, e * 2.0", "u8[2], u8[2], u32[2], f8e4m3[2]"},
                             {"i + 1.5, i + s, b + 1, b + True", "f32[2], f64[2], i64[2], bool[2]"},
                             {"s + 1, k + 1.5, k + s", "f64, f32, f64"},
                             {"where(b, 1, 0), where(b, 1, 0.5)", "i64[2], f32[2]"},
                         });
}

TEST_CASE("the dtypes of results") {
  check_types(kOperands,
              {
                  {"i / i, mean(i), exp(u), var(b)", "f32[2], f32, f32[2], f32"},
                  {"i // i, i ** 2, i ** 0.5", "i32[2], i32[2], f32[2]"},
                  {"sum(b), sum(u), prod(i), cumsum(u), sum(h)", "i64, i64, i64, i64[2], f16"},
                  {"max(u), max(b), argmax(h), argsort(e)", "u8, bool, i64, i64[2]"},
                  {"pad(q, 1), stack([q, q]), array([7, -8], i4)", "i4[4], i4[2, 2], i4[2]"},
                  {"q[::-1], astype(q, h.dtype) * h", "i4[2], f16[2]"},
              });
}

TEST_CASE("a literal is not rounded or wrapped before it need be") {
  check_values({
      {"array([200], u8) < 300, array([200], u8) == -56", "bool[1] 1; bool[1] 0"},
      {"clip(array([200], u8), -1, 300), array([200], u8) + 100", "u8[1] 200; u8[1] 44"},
      {"array([60000], f16) * 1e-8", "f16[1] 0.0005998611"},
      {"(array([1], f64) * (1 / 3) == array([1], f64) / 3)", "bool[1] 1"},
  });
}

TEST_CASE("dtypes that do not fit") {
  check_errors(kOperands, {
                              {"w + i", "add(u32[2], i32[2]): u32 and i32 mix only by a cast"},
                              {"e * h", "f8e4m3 and f16 mix only by a cast"},
                              {"q + 1", "i4 is only for storage"},
                              {"sum(q)", "i4 is only for storage"},
                              {"h & h", "not defined on f16"},
                              {"b - b", "not defined on bool"},
                              {"take(h, h)", "indices must be integers, not f16"},
                              {"mean(i, dtype=i32)", "the dtype must be a float"},
                              {"update_slice(i, h, 0)", "f16 does not fit in i32"},
                              {"bitcast(h, f32)", "f32 has 32 bits, not 16"},
                          });
}

TEST_CASE("shapes that do not fit") {
  check_errors(
      "x: f32[N, 6], y: f32[M, 6], z: f32[2, 3], i: i64[2]",
      {
          {"x + y", "add(f32[N, 6], f32[M, 6]): the shapes do not broadcast: sizes N and M differ"},
          {"x + z[:, :1]",
           "sizes N and 2 differ; if they are always equal, give both axes one name"},
          {"z.reshape(4, -1)", "reshape(f32[2, 3]): 6 elements do not fill the shape [4, -1]"},
          {"z.reshape(-1, -1)", "only one size may be -1"},
          {"transpose(z, (0, 0))", "axis 0 is given twice"},
          {"squeeze(z, 0)", "axis 0 has size 2, not 1"},
          {"broadcast_to(z, (3,))", "[2, 3] does not broadcast to [3]"},
          {"concatenate([x, z])", "concatenate(f32[N, 6], f32[2, 3]): an operand has the shape"},
          {"stack([])", "it needs at least one array"},
          {"split(z, 2, 1)", "a size of 3 does not make 2 equal parts"},
          {"pad(z, -1)", "a width can't be negative"},
          {"max(z[:0], axis=0)", "axis 0 is empty"},
          {"softmax(z, 2)", "softmax(f32[2, 3]): axis 2 is out of range for rank 2"},
          {"layer_norm(x, z[0])", "layer_norm(f32[N, 6], f32[3]): an operand has the shape [3]"},
          {"take_along_axis(z, i)", "the indices must have rank 2, not 1"},
          {"topk(z, 4)", "the size of the result is 4, which is more than 3"},
          {"topk(z, -1)", "negative size"},
          {"zeros(-N - 1)", "zeros: the shape [-N - 1] has a negative size"},
          {"pad(z, -N - 1)", "negative size"},
          {"max_pool2d(z, 4)", "a window of 4 does not fit"},
          {"arange(0, 5, 0)", "the step must be a constant other than 0"},
      });
}

// `action` is written on the line of this call.
void check_cpp_error(const std::function<void()>& action, std::string_view message,
                     std::source_location where = std::source_location::current()) {
  const std::string error = error_of(action);
  INFO(error);
  CHECK(error.starts_with(fmt::format("{}:{}:", where.file_name(), where.line())));
  CHECK(error.find(message) != std::string::npos);
}

TEST_CASE("an error in C++ names the operation, the shapes and the caller's line") {
  const Expr x = zeros({2, 3});
  const Expr y = ones({4}, bf16);
  check_cpp_error([&] { x + y; }, ": add(f32[2, 3], bf16[4]): the shapes do not broadcast");
  check_cpp_error([&] { x > y; }, ": greater(f32[2, 3], bf16[4]): ");
  check_cpp_error([&] { 1 << x; }, ": shift_left(1, f32[2, 3]): it is not defined on f32");
  check_cpp_error([&] { rms_norm(x, y); }, ": rms_norm(f32[2, 3], bf16[4]): ");
  check_cpp_error([&] { sum(x, {0, 2}); }, ": sum(f32[2, 3]): axis 2 is out of range");
  check_cpp_error([&] { reshape(x, {4}); }, ": reshape(f32[2, 3]): 6 elements do not fill");
  check_cpp_error([&] { stack({x, y}); }, ": stack(f32[2, 3], bf16[4]): ");
  check_cpp_error([&] { sort(x, 5); }, ": sort(f32[2, 3]): axis 5");
  check_cpp_error([&] { x.shape(2); }, ": shape(f32[2, 3]): axis 2");
  check_cpp_error([&] { zeros({-2}); }, ": zeros: the shape [-2] has a negative size");
}

}  // namespace
}  // namespace kiln::test
