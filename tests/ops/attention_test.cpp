// Attention's arguments, and what its functions mean.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include "ir/interpreter/compare.hpp"
#include "ir/interpreter/interpreter.hpp"
#include "tests/support/arrays.hpp"
#include "tests/support/text.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view kAttentionOperands =
    "q: bf16[B, 8, S, 64], k: bf16[B, 2, T, 64], v: bf16[B, 2, T, 32], n: i32[B], m: bool[S, T]";

std::string with_functions(std::string_view functions, std::string_view options) {
  return fmt::format(
      "{}\ndef f(q: f64[2, 3, 4, 5], k: f64[2, 3, 6, 5]):\n    return attention(q, k, k, {})\n",
      functions, options);
}

TEST_CASE("attention gives a row of values for each query") {
  check_types(kAttentionOperands,
              {
                  {"attention(q, k, v)", "bf16[B, 8, S, 32]"},
                  {"attention(q, k, v, m, 0.5, True, n)", "bf16[B, 8, S, 32]"},
                  {"attention(q[0, 0], k, v.astype(f32), scale=1 / T)", "f32[B, 2, S, 32]"},
                  {"attention(q, k[0, 0], v[0, 0], kv_lengths=3)", "bf16[B, 8, S, 32]"},
              });
}

TEST_CASE("attention says what is wrong with its arguments") {
  check_errors(kAttentionOperands,
               {
                   {"attention(q, k, v[0, 0, 0])", "[..., sequence, head]"},
                   {"attention(q, v, v)", "head sizes of q and k differ"},
                   {"attention(q, k, q[:, :2])", "lengths of k and v differ"},
                   {"attention(q[:, :3], k, v)", "3 heads of the queries are not a multiple"},
                   {"attention(m, m, m)", "not bool"},
                   {"attention(q, k, v, m.T)", "does not broadcast"},
                   {"attention(q, k, v, m.astype(i32))", "bool or a float, not i32"},
                   {"attention(q, k, v, scale=n)", "one value"},
                   {"attention(q, k, v, kv_lengths=n * 0.5)", "kv_lengths must be integers"},
                   {"attention(q, k, v, kv_lengths=n[:, None, None])", "leading axes"},
                   {"attention(q, k, v, score_fn=1)", "name of a function"},
               });
  const auto check_refusal = [](std::string_view functions, std::string_view options,
                                std::string_view words) {
    const std::string message = error_of_text(with_functions(functions, options));
    CHECK_MESSAGE(message.find(words) != std::string::npos, message);
  };
  check_refusal("def g(s, i): return s", "score_fn=g", "(score, batch, head, query, key)");
  check_refusal("def g(a, b, h, i, j): return i < j", "mask_fn=g", "(batch, head, query, key)");
  check_refusal("def g(i, j): return i - j", "mask_fn=g", "must give bool");
  check_refusal("def g(s): return s, s", "score_fn=g", "one value");
  check_refusal("def g(s): return s - max(s)", "score_fn=g", "element by element");
  check_refusal("def g(s): return attention(s, s, s, score_fn=g)", "score_fn=g",
                "inside a function");
  const std::string later = with_functions("", "score_fn=g") + "def g(s): return s\n";
  CHECK(error_of([&] { parsed(later, "f"); }).find("defined above") != std::string::npos);
}

TEST_CASE("attention's functions are given each score's place") {
  const ir::Graph graph = parsed(R"(
def changed(score, batch, head, query, key):
    return tanh(score) * (batch + 1) - take([0.5, 0.25, 2.0], head) * (query - 2 * key)
def near(query: i32, key: i32, reach=2) -> bool:
    return abs(query - key) <= reach
def f(q: f64[2, 3, 4, 5], k: f64[2, 3, 6, 5]):
    i, j = arange(4)[:, None], arange(6)
    s = q @ transpose(k, (0, 1, 3, 2)) / sqrt(5)
    s = changed(s, arange(2).reshape(2, 1, 1, 1), arange(3).reshape(3, 1, 1), i, j)
    plain = softmax(where(abs(i - j) <= 2, s, -inf)) @ k
    return max(abs(attention(q, k, k, score_fn=changed, mask_fn=near) - plain))
)");
  check_round_trip(graph);
  Random random(1);
  const std::vector inputs = {random.array(f64, {2, 3, 4, 5}), random.array(f64, {2, 3, 6, 5})};
  CHECK(ir::interpret(graph, inputs).outputs[0].get(0).to_double() < 1e-14);
}

TEST_CASE("the bounds of attention notice one lost key") {
  const auto program = [](std::string_view options) {
    return parsed(fmt::format(
        "def f(q: bf16[8, 32], k: bf16[200, 32]): return attention(q, k, k{})", options));
  };
  Random random(2);
  const std::vector inputs = {random.array(bf16, {8, 32}), random.array(bf16, {200, 32})};
  const auto agrees = [&](std::string_view options) {
    const std::vector results = ir::interpret(program(options), inputs).outputs;
    return ir::compare_with_interpreter(program(""), inputs, results, false)[0].agrees;
  };
  CHECK(agrees(""));
  CHECK_FALSE(agrees(", kv_lengths=199"));
  CHECK_FALSE(agrees(", scale=0.17"));
}

}  // namespace
}  // namespace kiln::test
