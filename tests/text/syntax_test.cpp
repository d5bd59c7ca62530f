// The language: what it takes from Python, and how its graphs are printed.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "ir/simplify.hpp"
#include "ir/text/printer.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

TEST_CASE("operators bind as Python's do") {
  check_values({
      {"1 + 2 * 3, (1 + 2) * 3, 7 - 2 - 1", "i64[] 7; i64[] 9; i64[] 4"},
      {"-2 ** 2, 2 ** 3 ** 2, 2 ** -1, +3, --3",
       "i64[] -4; i64[] 512; f32[] 0.5; i64[] 3; i64[] 3"},
      {"7 / 2, -7 // 2, -7 % 3, 7.5 // 2", "f32[] 3.5; i64[] -4; i64[] 2; f32[] 3"},
      {"1 << 2 + 1, 64 >> 2 >> 1, ~5", "i64[] 8; i64[] 8; i64[] -6"},
      {"1 | 6 ^ 3 & 2, 1 | 2 == 3", "i64[] 5; bool[] 1"},
      {"1 < 2, 2 <= 1, 2 > 1, 1 >= 2, 1 != 1.0",
       "bool[] 1; bool[] 0; bool[] 1; bool[] 0; bool[] 0"},
      {"True + True, True & False", "i64[] 2; bool[] 0"},
  });
}

TEST_CASE("literals") {
  check_values({
      {"0x1F, 0o17, 0b101, 1_000", "i64[] 31; i64[] 15; i64[] 5; i64[] 1000"},
      {".5, 5., 1e3, 2.5E-1", "f32[] 0.5; f32[] 5; f32[] 1000; f32[] 0.25"},
      {"inf, -inf, nan, -0.0, pi", "f32[] inf; f32[] -inf; f32[] nan; f32[] -0; f32[] 3.141593"},
      {"astype(5e-324, f64)", "f64[] 4.940656e-324"},
      {"-9223372036854775808", "i64[] -9223372036854775808"},
      {"array(0xFFFFFFFFFFFFFFFF) >> 60", "u64[] 15"},
      {"array([[1, 2], [3, 4.5]])", "f32[2, 2] 1 2 3 4.5"},
      {"(1, 2) + (3,), [0] * 2, (4, 5, 6)[::-2], len((1, 2))",
       "i64[] 1; i64[] 2; i64[] 3; i64[] 0; i64[] 0; i64[] 6; i64[] 4; i64[] 2"},
  });
}

TEST_CASE("subscripts are NumPy's") {
  check_values({
      {"arange(6)[1:-1], arange(6)[::-2], arange(6)[-2:]",
       "i64[4] 1 2 3 4; i64[3] 5 3 1; i64[2] 4 5"},
      {"arange(6)[4:2], arange(6)[-99:99:4], arange(6)[4:1:-2]", "i64[0]; i64[2] 0 4; i64[2] 4 2"},
      {"arange(6).reshape(2, 3)[-1], arange(6).reshape(2, 3)[..., 1]", "i64[3] 3 4 5; i64[2] 1 4"},
      {"arange(6).reshape(2, 3)[None, :, 1:, None]", "i64[1, 2, 2, 1] 1 2 4 5"},
      {"arange(6).reshape(2, 3).T", "i64[3, 2] 0 3 1 4 2 5"},
      {"arange(6).reshape(2, 3)[:, [2, -3]]", "i64[2, 2] 2 0 5 3"},
      {"arange(6).reshape(2, 3)[arange(2), [2, -3]]", "i64[2] 2 3"},
      {"arange(6).reshape(2, 3)[[[1], [0]], [2, 0]]", "i64[2, 2] 5 3 2 0"},
      {"arange(12).reshape(2, 3, 2)[:, [2, 0], [1]]", "i64[2, 2] 5 1 11 7"},
      {"arange(24).reshape(2, 2, 3, 2)[:, [1], :, [0]]", "i64[1, 2, 3] 6 8 10 18 20 22"},
      {"arange(12).reshape(2, 3, 2)[1, :, [1, 0]]", "i64[2, 3] 7 9 11 6 8 10"},
  });
}

TEST_CASE("dimensions are values") {
  check_types("x: f32[B, S, 8]", {
                                     {"x.reshape(B * S, 8)", "f32[B * S, 8]"},
                                     {"x.reshape(x.shape[0], -1)", "f32[B, 8 * S]"},
                                     {"zeros(x.shape[:-1] + (2,), x.dtype)", "f32[B, S, 2]"},
                                     {"x / S, x.size, x.ndim", "f32[B, S, 8], i64, i64"},
                                     {"x - x[:, -1:], x[:1] * x, squeeze(x[1:2], 0)",
                                      "f32[B, S, 8], f32[B, S, 8], f32[S, 8]"},
                                     {"arange(S)[:, None]", "i64[S, 1]"},
                                     {"x[:, 1:] - x[:, :-1]", "f32[B, max(S - 1, 0), 8]"},
                                 });
}

TEST_CASE("statements and calls") {
  CHECK(results_of(R"(
SCALE = 10  # A constant.

def pair(a, b=2):
    """Any arguments, since they have no types."""
    return a * SCALE, b

def head(x: i64[N]) -> i64[N // 2]: return x[:N // 2]

def main():
    (a, b), c = pair(1), pair(b=4, a=3)[0]
    a += b; a *= 2
    d = e = c + 1
    total: i64 = d + e
    return a, total, head(arange(5))
)") == "i64[] 24; i64[] 62; i64[2] 0 1");
}

TEST_CASE("the last function is the default") {
  const std::string_view text = "def a(x: f32): return x\ndef b(y: i8[2], k=3): return y * k\n";
  CHECK(parsed(text).name == "b");
  CHECK(parsed(text).inputs.size() == 1);
  CHECK(parsed(text, "a").name == "a");
  CHECK(error_of([&] { parsed(text, "c"); }) ==
        "test.kiln:1:1: there is no function 'c'; the text defines a, b");
}

TEST_CASE("however an editor saved it, it is the same program") {
  const ir::Graph plain = parsed("def f(x: f32[N], y: f32[N]):\n    z = x + y\n    return z * 2\n");
  for (const std::string text : {
           "def f(x: f32[N], y: f32[N]):\r\n    z = x + y\r\n\r\n    return z * 2\r\n",
           "def f(x: f32[N], y: f32[N]):\r    z = x + y\r    return z * 2",
           "\uFEFFdef f(x: f32[N], y: f32[N]):\n    z = x + y\n    return z * 2\n",
           "def f(x:\tf32[N], y: f32[N]):\n\tz = x + y\t\n        return z * 2\n",
           "def f(\n  x: f32[N],  # first\n  y: f32[N],\n):\n  z = (x +\ny)\n  return z \\\r\n * 2",
           "# ≥ 层 🔥\ndef f(x: f32[N], y: f32[N]):  # é\n  z = x + y\n# \xE9\n  return z * 2",
           "def f(x: f32[N], y: f32[N]):\n\u00A0\u00A0z = x +\u00A0y\n\u00A0\u00A0return z * 2",
           "  def f(x: f32[N], y: f32[N]):\n    '''One\n(two'''\n    z = x + y\n    return z * 2",
       }) {
    CHECK_MESSAGE(same_graph(parsed(text), plain), text);
  }
}

TEST_CASE("any name will do") {
  for (const std::string_view name :
       {"sum", "min", "def", "return", "if", "int", "float", "inf", "pi", "t0", "arg0", "prim_add",
        "threadIdx", "__global__", "kiln_map", "_", "r", "größe", "层"}) {
    INFO(std::string(name));
    check_round_trip(parsed(fmt::format(
        "def {0}({0}: f32[N]):\n  {0} = {0} + 1\n  return sum({0}[:min(N, 4)]), {0}\n", name)));
    check_round_trip(parsed(fmt::format("def f(x: f32[{0}]):\n  return x[1:] * {0}\n", name)));
  }
}

TEST_CASE("the printer replaces names that text can't hold") {
  const auto input = [](std::string name, std::string dimension) {
    return ir::make_node(ir::Input{std::move(name)}, f32,
                         {ir::Index::symbol(std::move(dimension))});
  };
  const std::vector inputs = {input("a.b\n", "f32"), input("x", "x"), input("x", "1st"),
                              input("None", "f32")};
  CHECK(ir::print_program({"not a name", inputs, {inputs[2]}}) ==
        "def program0(arg0: f32[dim0], x: f32[dim1], arg1: f32[dim2], arg2: f32[dim0]):\n"
        "    return arg1\n");
}

TEST_CASE("printing keeps every bit of a constant, and every formula") {
  check_round_trip(parsed(R"(
def f(x: f64[N, M], h: bf16[N], u: u64[N], w: i4[8]):
    a = x * (1 / 3) + nan - -0.0 + 5e-324 - inf
    b = pad(x[2:-3:2, ::-3], ((1, M), (0, 2)), mode="reflect")
    c = x.reshape(-1, 2)[N // 3 : min(N, M % 7) * 2]
    return a, b, c, h + bitcast(astype(0x7FC1, u16), bf16), u ^ 0xFFFFFFFFFFFFFFFF, w, True, N * M
)"));
}

TEST_CASE("a formula that holds the lowest integer prints as text that can be read") {
  check_round_trip(parsed(R"(
LOWEST = -9223372036854775808
def f(x: f32[N, M]):
    return x[:LOWEST], x[9223372036854775807], N + LOWEST * M, M + LOWEST * N, LOWEST * N + LOWEST
)"));
}

}  // namespace
}  // namespace kiln::test
