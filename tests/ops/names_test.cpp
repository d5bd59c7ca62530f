// Every operation, under the names that NumPy or PyTorch gives it and its arguments.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "tests/support/program.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

void check_each(std::string_view pattern, std::string_view words, std::string_view type) {
  std::vector<std::string> expressions;
  add_each(expressions, pattern, words);
  for (const std::string& expression : expressions) {
    check_types("x: bf16[N, 6], i: i16[N, 6]", {{expression, type}});
  }
}

TEST_CASE("elementwise functions and operators") {
  const std::string_view fractional =
      "reciprocal exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan arcsin arccos arctan sinh "
      "cosh tanh arcsinh arccosh arctanh erf rsqrt sigmoid silu gelu softmax log_softmax";
  check_each("{0}(x), {0}(input=i)", fractional, "bf16[N, 6], f32[N, 6]");
  check_each("{0}(x), i.{0}()", "abs sign negative floor ceil round square relu",
             "bf16[N, 6], i16[N, 6]");
  check_each("{0}(x), {0}(i)", "isnan isinf isfinite logical_not", "bool[N, 6], bool[N, 6]");
  check_each("{0}(x, x[0]), {0}(i, i)", "power fmod maximum minimum", "bf16[N, 6], i16[N, 6]");
  check_each("{0}(x, x), {0}(i, 2)", "arctan2 divide", "bf16[N, 6], f32[N, 6]");
  check_each("x {0} i, 2 {0} i", "+ - * // % **", "bf16[N, 6], i16[N, 6]");
  check_each("i {} i", "& | ^ << >>", "i16[N, 6]");
  check_each("x {} i", "== != < <= > >=", "bool[N, 6]");
}

TEST_CASE("every dtype") {
  for (const std::string_view dtype : {"bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64",
                                       "f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2", "i4"}) {
    check_types(fmt::format("x: {}[4], y: f32", dtype),
                {{"astype(x, f32), astype(y, x.dtype)", fmt::format("f32[4], {}", dtype)}});
  }
}

TEST_CASE("reductions") {
  check_each("{0}(x), {0}(a=x, axis=-1, keepdims=True), x.{0}((0,))",
             "sum prod max min mean var std", "bf16, bf16[N, 1], bf16[6]");
  check_each("{0}(i), {0}(x, axis=0, keepdims=True)", "any all", "bool, bool[1, 6]");
  check_each("{0}(x), {0}(x, axis=1)", "argmax argmin", "i64, i64[N]");
  check_each("{}(x, 1, f64)", "sum prod mean var std", "f64[N]");
  check_each("{0}(i), {0}(a=x, axis=0, dtype=f32)", "cumsum cumprod", "i64[6 * N], f32[N, 6]");
  check_values({
      {"var([1, 2, 6]), var([1, 2, 6], ddof=1), std([1, 3], correction=0)",
       "f32[] 4.666667; f32[] 7; f32[] 1"},
      {"sum([[1, 2], [3, 4]], axis=()), sum([[1, 2], [3, 4]], axis=None)",
       "i64[2, 2] 1 2 3 4; i64[] 10"},
      {"min(3, 2), max(3, 4.5), max([3, 9], 0)", "i64[] 2; f32[] 4.5; i64[] 9"},
  });
}

TEST_CASE("views, joins and new tensors") {
  check_types(
      "x: f16[N, 1, 6]",
      {
          {"reshape(a=x, shape=(-1, 3)), reshape(x, newshape=-1)", "f16[2 * N, 3], f16[6 * N]"},
          {"transpose(x), transpose(x, axes=(1, 0, 2)), x.transpose(2, 0, 1)",
           "f16[6, 1, N], f16[1, N, 6], f16[6, N, 1]"},
          {"swapaxes(x, axis1=0, axis2=-1), x.flatten()", "f16[6, 1, N], f16[6 * N]"},
          {"broadcast_to(array=x, shape=(2, N, 5, 6))", "f16[2, N, 5, 6]"},
          {"squeeze(x), squeeze(a=x, axis=1)", "f16[N, 6], f16[N, 6]"},
          {"expand_dims(a=x, axis=(0, -1)), flip(m=x, axis=0)", "f16[1, N, 1, 6, 1], f16[N, 1, 6]"},
          {"concatenate((x, x)), concatenate([x, x], axis=None)", "f16[2 * N, 1, 6], f16[12 * N]"},
          {"stack(arrays=[x, x], axis=-1)", "f16[N, 1, 6, 2]"},
          {"split(x, 2, axis=-1)", "f16[N, 1, 3], f16[N, 1, 3]"},
          {"split(x, 2)[1]", "f16[N // 2, 1, 6]"},
          {"pad(array=x, pad_width=1)", "f16[N + 2, 3, 8]"},
          {"zeros(N), ones(shape=(2, N), dtype=u8), zeros_like(x, bool)",
           "f32[N], u8[2, N], bool[N, 1, 6]"},
          {"full(2, fill_value=3), full((), 0.5), full(2, 1, dtype=f16)", "i64[2], f32, f16[2]"},
          {"random_uniform(1, (N, 2)), random_normal(seed=N, shape=3, dtype=bf16)",
           "f32[N, 2], bf16[3]"},
      });
  check_values({
      {"arange(stop=3), arange(5, 0, -2), arange(start=1, stop=2, step=0.5, dtype=f64)",
       "i64[3] 0 1 2; i64[3] 5 3 1; f64[2] 1 1.5"},
      {"split(arange(4), 2), split(arange(4), [1, 9])",
       "i64[2] 0 1; i64[2] 2 3; i64[1] 0; i64[3] 1 2 3; i64[0]"},
      {"pad([1, 2], (1, 2), constant_values=7), pad([1, 2, 3], 2, mode='reflect')",
       "i64[5] 7 1 2 7 7; i64[7] 3 2 1 2 3 2 1"},
      {"ones_like([2.5]), logical_and([0, 2], 4), logical_or([0, 2], 0), logical_xor([0, 2], 1)",
       "f32[1] 1; bool[2] 0 1; bool[2] 0 1; bool[2] 1 0"},
      {"round([0.5, 1.5]), round([1.256], decimals=2), round([1250, 1351], -2), round(2.567, 1)",
       "f32[2] 0 2; f32[1] 1.26; i64[2] 1200 1400; f32[] 2.6"},
      {"clip([1, 5, 9], a_min=2, a_max=6), clip([1, 5], None, 2), clip([1, 5], min=2)",
       "i64[3] 2 5 6; i64[2] 1 2; i64[2] 2 5"},
      {"where([True, False], 1, [0.5])", "f32[2] 1 0.5"},
  });
}

TEST_CASE("indexing and sorting") {
  check_values({
      {"take(a=[[1, 2], [3, 4]], indices=[3, 0]), take([[1, 2], [3, 4]], -1, axis=1)",
       "i64[2] 4 1; i64[2] 2 4"},
      {"take_along_axis(arr=[[1, 2], [3, 4]], indices=[[1], [0]], axis=1)", "i64[2, 1] 2 3"},
      {"take_along_axis([[1, 2], [3, 4]], [2], None)", "i64[1] 3"},
      {"embedding(input=[1], weight=[[1, 2], [3, 4]])", "i64[1, 2] 3 4"},
      {"scatter_add(input=[1, 1], axis=0, index=[1, 1], src=[2, 3])", "i64[2] 1 6"},
      {"update_slice(arange(4), v=[8, 9], start=1)", "i64[4] 0 8 9 3"},
      {"sort([[4, 3], [2, 1]]), sort(a=[[4, 3], [2, 1]], axis=None, kind='stable')",
       "i64[2, 2] 3 4 1 2; i64[4] 1 2 3 4"},
      {"argsort([1, 3, 3], descending=True, stable=True)", "i64[3] 1 2 0"},
      {"topk(input=[5, 1, 3], k=2, axis=0, largest=False, sorted=True)", "i64[2] 1 3; i64[2] 1 2"},
  });
}

TEST_CASE("layers") {
  check_types(
      "x: f16[N, 3, 8, 9], c: f32[3], w: f16[9], eps: f32",
      {
          {"gelu(x, approximate='tanh'), softmax(x, axis=1, dtype=f32)",
           "f16[N, 3, 8, 9], f32[N, 3, 8, 9]"},
          {"layer_norm(x, weight=w, bias=w, eps=eps)", "f16[N, 3, 8, 9]"},
          {"rms_norm(x, weight=w, eps=1e-5)", "f16[N, 3, 8, 9]"},
          {"batch_norm(input=x, running_mean=c, running_var=c, weight=c, bias=c, training=False, "
           "momentum=0.1, eps=eps)",
           "f16[N, 3, 8, 9]"},
          {"batch_norm(x, None, None, training=True)", "f16[N, 3, 8, 9]"},
          {"max_pool2d(x, kernel_size=3, stride=(1, 2), padding=1, dilation=1, ceil_mode=True)",
           "f16[N, 3, 8, 5]"},
          {"avg_pool2d(x, 2, ceil_mode=True, count_include_pad=False, divisor_override=None)",
           "f16[N, 3, 4, 5]"},
      });
}

}  // namespace
}  // namespace kiln::test
