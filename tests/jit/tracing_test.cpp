// Lambdas, captured tensors and eval.
#include <functional>

#include "tests/jit/helpers.hpp"

namespace kiln::test {

using doctest::Contains;

TEST_CASE("results come back in the lambda's form") {
  const Tensor a = whole_numbers({3, 5});
  const Tensor b = whole_numbers({5});
  const Numbers sum = each(std::plus(), a, b);
  const Numbers product = each(std::multiplies(), a, b);

  const Tensor one = jit([](auto x, auto y) { return x + y; })(a, b);
  CHECK(values_of(one) == sum);

  const std::tuple<Tensor, Tensor> tuple =
      jit([](const Expr& x, const Expr& y) { return std::tuple(x + y, x * y); })(a, b);
  CHECK(values_of(std::get<0>(tuple)) == sum);
  CHECK(values_of(std::get<1>(tuple)) == product);

  const std::array<Tensor, 2> array =
      jit([](const Expr& x, const Expr& y) { return std::array{x + y, x * y}; })(a, b);
  CHECK(values_of(array[1]) == product);

  const std::vector<Tensor> vector =
      jit([](const Expr& x, const Expr& y) { return std::vector{x + y, x * y}; })(a, b);
  CHECK(values_of(vector.at(1)) == product);
}

TEST_CASE("a lambda of a span takes any number of arguments") {
  const auto total = jit([](std::span<const Expr> terms) {
    Expr sum = terms.front();
    for (const Expr& term : terms.subspan(1)) {
      sum = sum + term;
    }
    return sum;
  });
  const Tensor x = whole_numbers({9});
  CHECK(values_of(total(x, x)) == each([](double v) { return 2 * v; }, x));
  CHECK(values_of(total(std::vector<Argument>(100, x))) ==
        each([](double v) { return 100 * v; }, x));
}

TEST_CASE("a lambda is traced once for each signature") {
  int traces = 0;
  const auto twice = jit(
      [&](const Expr& x) {
        ++traces;
        return x * 2;
      },
      {.dynamic = {{.arg = 0, .axis = -2, .name = "rows"}}});
  const auto check = [&](const Tensor& x) {
    CHECK(values_of(twice(x)) == each([](double v) { return 2 * v; }, x));
  };
  for (const std::int64_t rows : {3, 1, 0, 40}) {
    check(whole_numbers({rows, 8}));
  }
  check(whole_numbers({8, 8}).as_strided({5, 8}, {1, 8}));
  CHECK(traces == 1);
  check(whole_numbers({3, 9}));
  check(whole_numbers({3, 8}, i32));
  check(whole_numbers({7, 8}));
  CHECK(traces == 3);
}

TEST_CASE("a number is passed by value, and only its kind is compiled in") {
  const auto scale = jit([](const Expr& x, const Expr& by) { return x * by; });
  const Tensor x = tensor_of({1, -2, 4}, i32);
  CHECK(values_of(scale(x, 0.5)) == Numbers{0.5, -1, 2});
  CHECK(scale(x, 2).dtype() == i32);
  CHECK(counted([&] {
          CHECK(values_of(scale(x, 1.5F)) == Numbers{1.5, -3, 6});
          CHECK(values_of(scale(x, std::size_t{3})) == Numbers{3, -6, 12});
          CHECK(scale(x, 3).dtype() == i32);
          CHECK(scale(x, 3.0).dtype() != i32);
        }).variants == 0);
  CHECK(values_of(scale(x, upload(scalar_of(i64, 5)))) == Numbers{5, -10, 20});
}

TEST_CASE("a call with no tensor runs on the chosen device") {
  const auto count =
      jit([](const Expr& from) { return arange(3) + from; }, {.device = device_under_test()});
  CHECK(count(10).device() == device_under_test());
  CHECK(values_of(count(10)) == Numbers{10, 11, 12});
}

TEST_CASE("a captured tensor is kept, and read at each call") {
  std::optional<Tensor> bias = tensor_of({1, 2, 3});
  const Tensor alias = bias->as_strided({3}, {1});
  const auto shifted = jit([&](const Expr& x) { return x + *bias + *bias; });
  const Tensor x = tensor_of({10, 20, 30});
  CHECK(values_of(shifted(x)) == Numbers{12, 24, 36});
  bias.reset();
  jit([](const Expr& b) { return -b; }, {.in_place = {{.result = 0, .arg = 0}}})(alias);
  CHECK(values_of(shifted(x)) == Numbers{8, 16, 24});
  CHECK(error_of([&] { shifted(x, x); }) == "argument: traced takes 1 argument, but was given 2");
}

TEST_CASE("eval fuses, and lowers a structure once") {
  const Tensor a = whole_numbers({4, 6});
  const Tensor b = whole_numbers({4, 6});
  const auto expected = [](double x, double y) { return x * 2 + y; };
  const Statistics first =
      counted([&] { CHECK(values_of(eval(a * 2 + b)) == each(expected, a, b)); });
  CHECK(first.launches == 1);
  CHECK(first.variants == 1);
  CHECK(counted([&] { CHECK(values_of(eval(b * 2 + a)) == each(expected, b, a)); }).variants == 0);

  // Each of these is close to that structure, but is another.
  CHECK(values_of(eval(a * 2 + a)) == each(expected, a, a));
  CHECK(values_of(eval(a * 3 + b)) == each([](double x, double y) { return x * 3 + y; }, a, b));
  CHECK(counted([&] { eval({a * 2 + b}, {.fuse = false}); }).launches == 2);

  const auto [sum, difference] = eval(a + b, a - b);
  CHECK(values_of(sum) == each(std::plus(), a, b));
  CHECK(values_of(difference) == each(std::minus(), a, b));
  CHECK(eval(a).data() != a.data());
}

TEST_CASE("mistakes in tracing are named") {
  const Tensor x = whole_numbers({2, 3});
  const auto call_with = [&](std::vector<JitOptions::Dynamic> dynamic) {
    const auto negate = jit([](const Expr& a) { return -a; }, {.dynamic = std::move(dynamic)});
    return error_of([&] { negate(x); });
  };
  CHECK(call_with({{1, 0, "n"}}) ==
        "argument: traced: 'n' is an axis of argument 1, but the call has only 1");
  CHECK(call_with({{0, 2, "n"}}) ==
        "shape: traced: 'n' is axis 2 of argument 0, but that is f32[2, 3]");
  CHECK(call_with({{0, 0, "a b"}}).c_str() == Contains("'a b', which is not an identifier"));
  CHECK(call_with({{0, 0, "n"}, {0, -2, "m"}}).c_str() == Contains("is named twice"));
  CHECK(call_with({{0, 0, "n"}, {0, 1, "n"}}).c_str() == Contains("; n is 2 in argument 0"));

  std::optional<Expr> leaked;
  jit([&](const Expr& a) { return leaked.emplace(a); }).result_types({x});
  CHECK(error_of([&] { eval(*leaked + 1); }) ==
        "argument: eval uses a parameter of another traced function");
  CHECK(error_of([&] { jit([] { return std::vector<Expr>(); })(); }) ==
        "argument: traced returns no result");
}

}  // namespace kiln::test
