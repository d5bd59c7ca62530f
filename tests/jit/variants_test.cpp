// Which calls share a variant, and which need another.
#include <thread>

#include "jit/recent.hpp"
#include "tests/jit/helpers.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

double twice_plus_one(double x) {
  return 2 * x + 1;
}

}  // namespace

TEST_CASE("a plan serves other layouts than the one that it was prepared for") {
  const Function function = Function::parse("def f(x: bf16[64, 4096]): return x * 2 + 1");
  const Tensor wide = whole_numbers({64, 4097}, bf16);
  const Shape shape = {64, 4096};
  const std::vector<Tensor> views = {
      wide.as_strided(shape, {4096, 1}),    wide.as_strided(shape, {4097, 1}, 1),
      wide.as_strided(shape, {4096, 1}, 1), wide.as_strided(shape, {4088, 1}),
      wide.as_strided(shape, {4097, 1}),    wide.as_strided(shape, {1, 64}),
      wide.as_strided(shape, {0, -1}, 5000)};
  const Plan plan = function.prepare(views[0]);
  const Stream stream(wide.device());
  const auto run_all = [&] {
    for (const Tensor& x : views) {
      const Arrangement place = &x == &views[2] ? Arrangement::misaligned : Arrangement::dense;
      const GuardedTensor y = GuardedTensor::poisoned(bf16, shape, place);
      wide.device().synchronize();
      plan.run(stream, {x}, {y.tensor()});
      CHECK(values_of(y.tensor()) == each(twice_plus_one, x));
      CHECK(y.guards_are_intact());
    }
  };
  run_all();
  CHECK(counted(run_all).variants == 0);
}

TEST_CASE("a result may take its argument's memory") {
  constexpr std::string_view kText = "def f(x: f32[N]): return x[::-1] * 2 + 1";
  const Tensor x = whole_numbers({5000});
  const Tensor reversed = x.as_strided({5000}, {-1}, 4999);
  const Stream stream = x.device().default_stream();

  Numbers expected = each(twice_plus_one, reversed);
  Function::parse(kText).prepare(x).run(stream, {x}, {x});
  CHECK(values_of(x) == expected);

  expected = each(twice_plus_one, reversed);
  const Function declared = Function::parse(kText, "", {.in_place = {{.result = 0, .arg = 0}}});
  CHECK(declared.call({x})[0].data() == x.data());
  CHECK(values_of(x) == expected);

  const Tensor y = poisoned({5000});
  declared.prepare(x).run(stream, {x}, {y});
  CHECK(values_of(x) == expected);
  CHECK(values_of(y) == each(twice_plus_one, reversed));
}

TEST_CASE("an empty call launches nothing") {
  const Function function = Function::parse("def f(x: f32[N, 3]): return x + 1");
  const Tensor none = whole_numbers({0, 3});
  function.call({whole_numbers({2, 3})});
  CHECK(counted([&] { CHECK(function.call({none})[0].shape() == Shape{0, 3}); }).launches == 0);
}

TEST_CASE("threads share one trace and one variant") {
  int traces = 0;
  const auto function = jit([&](const Expr& x, const Expr& n) {
    ++traces;
    return sum(x * n);
  });
  const Tensor x = upload(filled(f32, {1 << 18}, 1));
  x.device().synchronize();
  std::vector<std::vector<Tensor>> results(6);
  const Statistics work = counted([&] {
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < results.size(); ++i) {
      threads.emplace_back([&, i] {
        for (int call = 0; call < 10; ++call) {
          results[i].push_back(function(x, i));
        }
      });
    }
  });
  CHECK(traces == 1);
  CHECK(work.variants == 1);
  for (std::size_t i = 0; i < results.size(); ++i) {
    for (const Tensor& result : results[i]) {
      CHECK(values_of(result) == Numbers{static_cast<double>(i << 18)});
    }
  }
}

TEST_CASE("a function that keeps recompiling warns once, and forgets its oldest variants") {
  const auto function = jit([](const Expr& x) { return x * 2 + 1; });
  const auto empty_of = [](std::int64_t width) { return whole_numbers({0, width}); };
  const Tensor x = whole_numbers({2, 3});
  const Plan plan = function.prepare(x);
  const std::string log = standard_error_of([&] {
    for (std::int64_t width = 1; width <= 200; ++width) {
      function(empty_of(width));
    }
  });
  CHECK(std::ranges::count(log, '\n') == 1);
  CHECK(log.c_str() == doctest::Contains("axis 1 of argument 0"));
  CHECK(counted([&] { function(empty_of(200)); }).variants == 0);
  CHECK(counted([&] { function(empty_of(1)); }).variants == 1);

  const Tensor y = poisoned({2, 3});
  CHECK(counted([&] { plan.run(x.device().default_stream(), {x}, {y}); }).variants == 0);
  CHECK(values_of(y) == each(twice_plus_one, x));
}

TEST_CASE("what is pushed out is the least recently used") {
  detail::Recent<int> recent(2);
  const auto has = [&](int wanted) {
    return recent.find([&](int item) { return item == wanted; }) != nullptr;
  };
  recent.add(std::make_shared<int>(1));
  recent.add(std::make_shared<int>(2));
  CHECK(has(1));
  recent.add(std::make_shared<int>(3));
  CHECK((has(1) && has(3) && !has(2)));
}

}  // namespace kiln::test
