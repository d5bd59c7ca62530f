// Mistakes in program text, and text past the limits.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "ir/text/limits.hpp"
#include "tests/support/arrays.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

using doctest::Contains;

doctest::String first_line_of_error(std::string_view text) {
  const std::string error = error_of_text(text);
  return error.substr(0, error.find('\n')).c_str();
}

std::string repeated(std::string_view piece, std::int64_t count) {
  std::string text;
  for (std::int64_t done = 0; done < count; ++done) {
    text += piece;
  }
  return text;
}

// Each function calls the one before it `calls` times.
std::string nested_calls(int levels, int calls, std::string_view innermost = "x + x") {
  std::string text = fmt::format("def f0(x): return {}\n", innermost);
  for (int level = 1; level <= levels; ++level) {
    text += fmt::format("def f{}(x): return {}x{}\n", level,
                        repeated(fmt::format("f{}(", level - 1), calls), repeated(")", calls));
  }
  return text + fmt::format("def main(x: f32[4]): return f{}(x)\n", levels);
}

TEST_CASE("an error gives the place, the shapes and the line") {
  CHECK(
      error_of_text("def f(x: f32[N, 4], y: f32[5]):\n    return x + y\n") ==
      "test.kiln:2:14: add(f32[N, 4], f32[5]): the shapes do not broadcast: sizes 4 and 5 differ\n"
      "      return x + y\n"
      "               ^");
}

TEST_CASE("an error inside a call shows the call too") {
  CHECK(error_of_text("def g(x):\n  return x.sum(2)\ndef f(x: f32[3]):\n  return g(x)\n") ==
        "test.kiln:2:12: sum(f32[3]): axis 2 is out of range for rank 1\n"
        "    return x.sum(2)\n"
        "             ^\n"
        "test.kiln:4:10: called from here\n"
        "    return g(x)\n"
        "           ^");
}

TEST_CASE("places count lines and characters, whatever the encoding of either") {
  CHECK(error_of_text("\uFEFF# é\r\n\r\ndef f(größe: f32):\r\n\treturn größe + y\r\n") ==
        "test.kiln:4:17: unknown name 'y'\n"
        "   return größe + y\n"
        "                  ^");
  const std::string error = error_of_text("def f(): return " + repeated("1 + ", 9999) + "\x1B[2J");
  CHECK(error.starts_with("test.kiln:1:40013: unexpected byte 0x1B"));
  CHECK(error.size() < 500);
  CHECK(error.find('\x1B') == std::string::npos);
}

TEST_CASE("mistakes in definitions and statements") {
  const Cases cases = {
      {"", "1:1: the text defines no function; a program starts with 'def'"},
      {"\xFF\xFE#", "1:1: the file is UTF-16 or UTF-32, or not text; save it as UTF-8"},
      {"import numpy as np",
       "1:1: 'import' is not supported: a program has only 'def', assignments and 'return'"},
      {"def f(x: f32)\n return x", "1:14: expected ':', but the line ends"},
      {"def f(x: f32):\n y = x", "1:5: 'f' has no 'return' in its indented body"},
      {"def f(x: f32):\n return x\n y = x", "3:2: nothing can follow 'return' in a function"},
      {"def f(x: f32):\n exp(x)", "2:2: this value is not used: assign it or return it"},
      {"def f(x: f32[2]):\n x[0] = 1",
       "2:2: a value can't be changed; update_slice(x, v, start) makes a new one"},
      {"def f(x: f32):\n for i in x:",
       "2:2: 'for' is not supported: a program has only 'def', assignments and 'return'"},
      {"def f(x): return x", "1:7: 'x' needs a type for f to be run, as in x: f32[N]"},
      {"def f(x: float32): return x", "1:10: unknown name 'float32'; did you mean 'f32'?"},
      {"def f(x: f32, x: f32): return x", "1:15: there are two parameters called 'x'"},
      {"def f(N: f32[N]): return N", "1:7: 'N' names both a parameter and a dimension"},
      {"def f(x: f32[N], y: f32[2 * N]): return x",
       "1:18: each size of an input must be a number or one name, not 2 * N"},
      {"def f(): return 1\ndef f(): return 2", "2:5: 'f' is already defined at test.kiln:1:5"},
      {"def f(x: f32): return f(x)",
       "1:23: 'f' can't be called here: a function calls only those defined above it, as f(...)"},
      {"def g(x: f32[N, N]): return x\ndef f(x: f32[2, 3]): return g(x)",
       "2:29: g: x must be f32[2, 2], not a value of f32[2, 3]"},
      {"def f(x: f32[2]) -> f16[2]: return x",
       "1:29: the annotation says f16[2], but this is a value of f32[2]"},
      {"def f():\n a, b = 1, 2, 3\n return a", "2:2: can't unpack a tuple of 3 into 2 variables"},
  };
  for (const auto& [text, expected] : cases) {
    CHECK(first_line_of_error(text) == fmt::format("test.kiln:{}", expected).c_str());
  }
  CHECK(first_line_of_error("def f(x: f32[-1]): return x") == Contains("negative"));
}

TEST_CASE("mistakes in expressions, and habits from NumPy and PyTorch") {
  check_errors("x: f32[N, 4], i: i32[3]",
               {
                   {"(x + 1", "12: this '(' is never closed"},
                   {"x[0)", "15: this ')' does not match the '[' at test.kiln:2:13"},
                   {"x +", "15: expected an expression, but the line ends"},
                   {"x \u2212 1", "14: unexpected character '\u2212' (U+2212)"},
                   {"gelu(x, 'tanh)", "20: this string is never closed"},
                   {"1.2.3", "'1.2.3' is not a number"},
                   {"99999999999999999999", "does not fit in 64 bits"},
                   {"2 ** 64", "overflows 64 bits"},
                   {"0 < x < 1", "comparisons can't be chained"},
                   {"x > 0 and x < 1", "logic is written with &, | and ~"},
                   {"not x", "logic is written with &, | and ~"},
                   {"x if x else 0", "where(condition, a, b)"},
                   {"np.exp(x)", "write exp(x), not np.exp(x)"},
                   {"sofmax(x)", "did you mean 'softmax'?"},
                   {"x.unsqueeze(0)", "did you mean 'expand_dims'?"},
                   {"x.sum", "to call it, add ()"},
                   {"f16(x)", "write astype(x, f16)"},
                   {"x[:, newaxis]", "write None"},
                   {"sum(x, dim=1)", "no parameter 'dim'; did you mean 'axis'?"},
                   {"sum(x, keepdim=True)", "did you mean 'keepdims'?"},
                   {"sum(x, 0, axis=1)", "was given 'axis' twice"},
                   {"sum(axis=1, x)", "a positional argument can't follow a keyword argument"},
                   {"exp()", "exp(x) is missing 'x'"},
                   {"exp(x, x)", "exp(x) was given 2 positional arguments"},
                   {"max(x, x)", "of two tensors, use maximum"},
                   {"x.astype('float16')", "dtype must be a dtype, such as f32, not the string"},
                   {"gelu(x, approximate='fast')", "must be 'none' or 'tanh'"},
                   {"x[x > 0]", "indices must be integers, not bool"},
                   {"x[i, [0, 1]]", "sizes 3 and 2 differ"},
                   {"x[0, 4]", "index 4 is out of range for axis"},
                   {"x[0, 0, 0]", "there are 3 indices for 2 axes"},
                   {"x[::0]", "the step can't be 0"},
                   {"None", "a result must be a tensor or a number, not None"},
                   {"prim_add(f32[4], x, x)", "add(f32[N, 4], f32[N, 4]) -> f32[4]"},
               });
}

TEST_CASE("text past a limit is refused") {
  const auto of_expression = [](const std::string& expression) {
    return first_line_of_error("def f(x: f32[N]): return " + expression);
  };
  CHECK(first_line_of_error(std::string(ir::text::kMaxTextBytes + 1, '#')) ==
        Contains("over the limit of 64 MiB"));
  for (const std::string_view opening : {"(", "[", "-", "~", "exp(", "x ** ", "x["}) {
    CHECK(of_expression(repeated(opening, 100'000) + "x") ==
          Contains("nesting is over the limit of 200"));
  }
  CHECK(first_line_of_error("def f(x: f32):\n" + repeated(" x = (x,)\n", 300) + " return x") ==
        Contains("nesting is over the limit of 200"));
  CHECK(first_line_of_error("def f(x: f32):\n" + repeated(" x = x, x\n", 40) + " return x") ==
        Contains("more than 1000000 values"));
  CHECK(of_expression("(1,) * 10 ** 12") == Contains("over 10000 items"));
  CHECK(of_expression("x[" + repeated("None, ", 16) + "]") ==
        Contains("rank 17 is over the limit of 16"));
  CHECK(first_line_of_error("def f(x: f32[" + repeated("1, ", 17) + "]): return x") ==
        Contains("rank 17 is over the limit of 16"));
  CHECK(of_expression("zeros((2 ** 40, 2 ** 40))") == Contains("too"));
  CHECK(first_line_of_error("def f(x: f32[N]):\n" + repeated(" N = N // 3 + N % 5\n", 99) +
                            " return N") == Contains("over 100 parts"));
  CHECK(first_line_of_error(nested_calls(101, 1)) == Contains("over the limit of 100 deep"));
  CHECK(first_line_of_error(nested_calls(60, 2)) == Contains("over the limit of 16000000 steps"));
  CHECK(first_line_of_error(nested_calls(14, 2, "-" + repeated("x - ", 63) + "x")) ==
        Contains("1000000"));
}

TEST_CASE("text within the limits needs no deep stack") {
  CHECK(results_of("def f(): return " + repeated("(", 190) + "1" + repeated(")", 190)) ==
        "i64[] 1");
  CHECK(parsed(nested_calls(99, 1)).outputs.size() == 1);
  check_round_trip(parsed("def f(x: f32[4]): return x" + repeated(" + x", 30'000)));
}

TEST_CASE("damaged text gives a graph or an error with a place") {
  const std::string whole = R"(K = 2
def g(x: f32[A, B], k=1): return pad(x[::-1, 1:], ((k, 0), (0, K)), "edge"), x.shape[0] // 2
def f(x: f32[N, 6], i: i32[N, 3]):
    y, n = g(x.reshape(-1, 3).T, k=2)
    v, w = split(take_along_axis(x, i, axis=1) ** 2, [1], -1)
    return topk(y, 2, 0)[0] * n, max_pool2d(stack([w, w]), (1, 2)), where(v < 0.5, arange(3), ~i)
)";
  REQUIRE(error_of_text(whole) == "no error");
  Random random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text = whole;
    const auto place = [&] { return random.between(0, std::ssize(whole) - 1); };
    text.replace(place(), random.between(0, 3), whole.substr(place(), random.between(0, 3)));
    const std::string error = error_of_text(text);
    CHECK_MESSAGE((error == "no error" || error.starts_with("test.kiln:")), text, error);
  }
}

}  // namespace
}  // namespace kiln::test
