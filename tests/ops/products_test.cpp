// Matrix products and quantisation: what the references' answers in tests/fixtures leave out.
#include <doctest/doctest.h>

#include "ir/interpreter/compare.hpp"
#include "tests/support/program.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

// The types of the operands of each MatMul in `expression`.
std::string products_in(std::string_view parameters, std::string_view expression) {
  std::vector<std::string> found;
  const ir::Graph graph = parsed(one_line_program(parameters, expression));
  for (const ir::NodePtr& node : ir::topological_order(graph.outputs)) {
    if (node->is<ir::MatMul>()) {
      found.push_back(type_of(*node->operands[0]) + " @ " + type_of(*node->operands[1]));
    }
  }
  return comma_separated(found);
}

TEST_CASE("the dtypes of products") {
  check_types(
      "h: bf16[N, 4], f: f32[4, 4], i: i8[4, 4], u: u8[4, 4], e: f8e4m3[4, 4]",
      {
          {"h @ h.T, h @ f, h @ i", "bf16[N, N], f32[N, 4], bf16[N, 4]"},
          {"i @ i, u @ u, i @ u, e @ e", "i32[4, 4], u8[4, 4], i16[4, 4], f32[4, 4]"},
          {"matmul(a=h, b=h.T, out_dtype=f32), matmul(e, e, bf16)", "f32[N, N], bf16[4, 4]"},
          {"matmul(f, f, tf32=True), dot(i, i, out_dtype=f32)", "f32[4, 4], f32[4, 4]"},
          {"linear(input=h, weight=h, bias=f[0, 0]), linear(i, i, i[0])", "bf16[N, N], i32[4, 4]"},
          {"einsum('ij,kj', h, h, out_dtype=f32, optimize=True)", "f32[N, N]"},
          {"einsum('ii->i', h @ h.T), outer(h, f)", "bf16[N], f32[4 * N, 16]"},
      });
  check_values({
      // 257 is no bf16, so rounding the product before the bias would give 256.
      {"linear(array([256, 1], bf16), ones((1, 2), bf16), ones(1, bf16))", "bf16[1] 258"},
      {"matmul(full(2, 255, u8), full(2, 255, u8), out_dtype=i32)", "i32[] 130050"},
      {"matmul(array([2 ** 30], i32), array([8], i32), out_dtype=i64)", "i64[] 8589934592"},
      {"matmul([2.0 ** 30, 1], [1.0, 1], out_dtype=f64) - 2 ** 30", "f64[] 1"},
      {"einsum('ii', [[1, 2], [3, 4]])", "i64[] 5"},
  });
}

TEST_CASE("products are made as few and as small as they can be") {
  const std::string_view parameters = "x: f16[B, S, 8], w: f16[8, 64], v: f16[64]";
  CHECK(products_in(parameters, "x @ w") == "f16[B * S, 8] @ f16[8, 64]");
  CHECK(products_in(parameters, "einsum('dh,bsd->bsh', w, x)") == "f16[B * S, 8] @ f16[8, 64]");
  CHECK(products_in(parameters, "einsum('bsd,btd->bst', x, x)") == "f16[B, S, 8] @ f16[B, 8, S]");
  CHECK(products_in(parameters, "einsum('bsd,dh,h->bs', x, w, v)") ==
        "f16[8, 64] @ f16[64, 1], f32[1, 8] @ f32[8, B * S]");
}

TEST_CASE("a diagonal of a named size") {
  const ir::Graph graph = parsed(one_line_program("x: i32[N, N]", "einsum('ii->i', x)"));
  const HostArray square = array_of(i32, {3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  check_identical({array_of(i32, {1, 5, 9})}, ir::interpret(graph, Arrays{square}).outputs);
}

TEST_CASE("mistakes in products") {
  check_errors("a: f32[2, 3], b: f32[N, 4], x: f16[5, 3, 3], q: i4[3, 3], e: f8e4m3[3, 3]",
               {
                   {"a @ a", "matmul(f32[2, 3], f32[2, 3]): the inner sizes 3 and 2 differ"},
                   {"a @ b", "the inner sizes 3 and N differ"},
                   {"a @ 2", "at least one axis"},
                   {"x @ x[:2]", "sizes 5 and 2 differ"},
                   {"a @ q", "i4 is only for storage"},
                   {"a @ e", "mix only by a cast"},
                   {"matmul(x, x, tf32=True)", "tf32 is for products in f32"},
                   {"linear(a, x)", "the weight must have one axis or two"},
                   {"linear(a, a, a[0])", "[3] does not broadcast to [2, 2]"},
                   {"linear([1], [[1]], [0.5])", "only an integer bias"},
                   {"einsum(a, a)", "subscripts must be a string"},
                   {"einsum('ij,jk', a)", "is for 2 operands, not 1"},
                   {"einsum('ijk', a, a)", "is for 1 operands, not 2"},
                   {"einsum('i', a)", "'i' does not suit an operand of rank 2"},
                   {"einsum('i..', a)", "must be letters"},
                   {"einsum('ij->i->j', a)", "must be letters"},
                   {"einsum('ij->k', a)", "'k' is on no operand"},
                   {"einsum('ij->ii', a)", "'i' twice"},
                   {"einsum('i...->i', a)", "the result needs a '...'"},
                   {"einsum('ii', a)", "repeats on axes of sizes 2 and 3"},
                   {"einsum('ij,jk', a, a)", "sizes 3 and 2 differ"},
               });
}

TEST_CASE("quantisation") {
  check_values({
      {"quantize([0.5, 1.5, -0.74, 999, -inf, nan], 0.5, i8)", "i8[6] 1 3 -1 127 -128 0"},
      {"quantize([0.5, 1.5, 2.5, 99, -99], 1, i4)", "i4[5] 0 2 2 7 -8"},
      {"quantize([1.1, 1e9, -inf], 1, f8e4m3)", "f8e4m3[3] 1.125 448 -448"},
      {"quantize([1.1, 1e9], 1, f8e5m2)", "f8e5m2[2] 1 57344"},
      {"quantize([[2.0, 4], [0, 0]], [[2.0], [0]], i8)", "i8[2, 2] 1 2 0 0"},
      {"quantize([2.0, 4, 14, 18], [2.0, 4], i4, offset=[0.0, 10])", "i4[4] 1 2 1 2"},
      {"dequantize(array([1, -2], i8), 0.5)", "f32[2] 0.5 -1"},
      {"dequantize(array([[1, 2], [3, 4]], i8), array([[2], [10]], f16))", "f16[2, 2] 2 4 30 40"},
      {"dequantize(array([[1, 2, 3, -8]] * 2, i4), [[2.0, 10]], [[0.0, 1], [5, 0]])",
       "f32[2, 4] 2 4 31 -79 7 9 30 -80"},
      // 7 * 37 is no bf16, so rounding it before the offset would give 4.
      {"dequantize(array([7], i4), array([37], bf16), -256)", "bf16[1] 3"},
      {"dequantize(array([3], f8e4m3), 2, out_dtype=f16)", "f16[1] 6"},
  });
  check_errors("x: f32[N, 8], q: i4[N, 8], s: f16[N, 3]",
               {
                   {"quantize(x, 1, u8)", "i8, i4, f8e4m3 or f8e5m2, not u8"},
                   {"quantize(q, 1, i8)", "the input must be a float"},
                   {"dequantize(x, 1)", "not f32"},
                   {"dequantize(q, s)", "8 values do not make 3 equal groups"},
                   {"dequantize(q, 1, s[:, 0])", "the offset must have rank 0, or rank 2"},
                   {"dequantize(q, q)", "the scale must be a float"},
               });
}

TEST_CASE("groups of a named size are checked at each call") {
  const ir::Graph graph = parsed(one_line_program("q: i8[K], s: f32[G]", "dequantize(q, s)"));
  const auto with_scales = [&](const std::vector<double>& scales) {
    return ir::interpret(graph, Arrays{array_of(i8, {1, 2, 3, 4}), array_of(f32, scales)}).outputs;
  };
  check_identical({array_of(f32, {2, 4, 30, 40})}, with_scales({2, 10}));
  check_identical({array_of(f32, {2, 4, 6, 8})}, with_scales({2}));
  CHECK(error_of([&] { with_scales({1, 2, 3}); }).find("does not fill") != std::string::npos);
  CHECK(error_of([&] { with_scales({}); }).find("does not fill") != std::string::npos);
}

// Whether `result` passes for `expression` of the vectors `a` and `b`.
bool passes(DType dtype, std::string_view expression, const std::vector<double>& a,
            const std::vector<double>& b, double result) {
  const std::string vector = std::string(dtype_name(dtype)) + "[K]";
  const ir::Graph graph = parsed(one_line_program("a: " + vector + ", b: " + vector, expression));
  const ir::Comparison comparison = ir::compare_with_interpreter(
      graph, Arrays{array_of(dtype, a), array_of(dtype, b)}, Arrays{scalar_of(f32, result)})[0];
  CHECK(comparison.undetermined == 0);
  return comparison.agrees;
}

TEST_CASE("the bounds of a product admit each precision's rounding, and no lost term") {
  constexpr double kThird = 1.0F / 3;
  constexpr double kThirdInTf32 = 0x1.554p-2;
  CHECK(passes(f32, "a @ b", {kThird}, {3}, 1));
  CHECK(!passes(f32, "a @ b", {kThird}, {3}, 3 * kThirdInTf32));
  CHECK(passes(f32, "matmul(a, b, tf32=True)", {kThird}, {3}, 3 * kThirdInTf32));
  CHECK(!passes(f32, "matmul(a, b, tf32=True)", {kThird}, {3}, 0.998));
  CHECK(!passes(f32, "a @ b", {1, 2}, {3, 4}, 11 + 0x1p-20));

  const std::vector<double> halves(1024, 0.5);
  CHECK(passes(bf16, "matmul(a, b, f32)", halves, halves, 256 - 64 * 0x1p-15));
  CHECK(!passes(bf16, "matmul(a, b, f32)", halves, halves, 255.75));
  CHECK(passes(f8e4m3, "a @ b", halves, halves, 255.5));
  CHECK(!passes(f8e4m3, "a @ b", halves, halves, 256 - 32 * 0.25));
}

}  // namespace
}  // namespace kiln::test
