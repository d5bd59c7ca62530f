// What a call refuses, and how it says so.
#include <cmath>
#include <fstream>
#include <limits>

#include "tests/jit/helpers.hpp"
#include "tests/support/environment.hpp"

namespace kiln::test {
namespace {

using doctest::Contains;

constexpr std::string_view kAxpy =
    "def axpy(x: f32[N, 4], y: f32[N, 4], a: f32): return a * x + y, sum(x, axis=1)";

}  // namespace

TEST_CASE("wrong arguments are refused, before and after a good call") {
  const Function axpy = Function::parse(kAxpy);
  const Tensor x = whole_numbers({3, 4});
  const auto refusal = [&](ListView<Argument> arguments) {
    return error_of([&] { axpy.call(arguments); });
  };
  for (int round = 0; round < 2; ++round) {
    CHECK(refusal({x, x}) == "argument: axpy(x, y, a) takes 3 arguments, but was given 2");
    CHECK(refusal({x, whole_numbers({3, 4}, i32), 1}) ==
          "dtype: axpy: argument 1 ('y') should be f32[N, 4], but is i32[3, 4]");
    CHECK(refusal({whole_numbers({12}), x, 1}) ==
          "shape: axpy: argument 0 ('x') should be f32[N, 4], but is f32[12]");
    CHECK(refusal({x, whole_numbers({3, 5}), 1}) ==
          "shape: axpy: argument 1 ('y') should be f32[N, 4], but is f32[3, 5]");
    CHECK(refusal({x, whole_numbers({2, 4}), 1}) ==
          "shape: axpy: argument 1 ('y') should be f32[N, 4], but is f32[2, 4]; N is 3 in "
          "argument 0 ('x')");
    CHECK(refusal({x, 2.5, 1}) ==
          "shape: axpy: argument 1 ('y') should be f32[N, 4], but is the number 2.5");
    CHECK(refusal({x, x, 1e300}) ==
          "dtype: axpy: argument 2 ('a') should be f32, but is the number 1e+300, which does not "
          "fit");
    CHECK(refusal({x, x, 1}) == "no error");
  }
}

TEST_CASE("a call is on one device") {
  const Function axpy = Function::parse(kAxpy);
  const Device other(device_under_test().name() == "emu:sm_80" ? "cpu" : "emu:sm_80");
  const Tensor x = whole_numbers({3, 4});
  const Tensor far = x.to(other);
  const std::vector<Tensor> results = axpy.call({x, x, 1});
  const Stream stream = x.device().default_stream();
  CHECK(error_of([&] { axpy.call({x, far, 1}); }) ==
        "argument: axpy: argument 1 ('y') is on " + other.name() + ", but argument 0 ('x') is on " +
            x.device().name());
  CHECK(error_of([&] { axpy.run(other.default_stream(), {x, x, 1}, results); }).c_str() ==
        Contains("but the stream is on"));
  CHECK(error_of([&] { axpy.run(stream, {x, x, 1}, {far, results[1]}); }).c_str() ==
        Contains("result 0 is on"));
}

TEST_CASE("a number is converted to its declared dtype only if it fits") {
  const auto passed = [](const std::string& dtype, const Argument& number) {
    const Function same =
        Function::parse("def f(n: " + dtype + "): return n", "", {.device = device_under_test()});
    std::optional<double> value;
    const std::string error = error_of([&] { value = values_of(same.call({number})[0])[0]; });
    CHECK((value || error.ends_with("which does not fit")));
    return value;
  };
  CHECK(passed("i8", -128) == -128);
  CHECK(passed("i8", 3.0) == 3);
  CHECK(passed("bool", 1) == 1);
  CHECK(passed("bf16", 1.00390625) == 1);
  CHECK(passed("f16", -INFINITY) == -INFINITY);
  CHECK(passed("u64", std::uint64_t{1} << 63) == 0x1p63);
  CHECK(!passed("i8", 128));
  CHECK(!passed("i8", 0.5));
  CHECK(!passed("i8", NAN));
  CHECK(!passed("u64", -1));
  CHECK(!passed("i64", 0x1p63));
  CHECK(!passed("i64", std::numeric_limits<std::uint64_t>::max()));
  CHECK(!passed("bool", 2));
  CHECK(!passed("f16", 70000));
  CHECK(!passed("f8e4m3", INFINITY));
}

TEST_CASE("results' types are known without compiling, and requirements are checked") {
  const Function fold = Function::parse("def fold(x: f32[N]): return reshape(x, (N // 4, 4)) > 0");
  const Tensor x = whole_numbers({12});
  const Statistics work = counted([&] {
    CHECK(fold.result_types({x}) == std::vector<TensorType>{{boolean, {3, 4}}});
    CHECK(!fold.explain({x}).empty());
  });
  CHECK(work.compiled + work.cache_hits + work.launches == 0);
  fold.call({x});
  CHECK(fold.result_types({whole_numbers({8})})[0].shape == Shape{2, 4});
  const std::string error = error_of([&] { fold.call({whole_numbers({13})}); });
  CHECK(error.starts_with("shape: <text>:1:29: reshape"));
  CHECK(error.ends_with("with N = 13"));
}

TEST_CASE("wrong results are refused, and nothing is written") {
  const Function axpy = Function::parse(kAxpy);
  const Tensor memory = whole_numbers({64});
  const Numbers before = values_of(memory);
  const auto matrix_at = [&](std::int64_t at) { return memory.as_strided({3, 4}, {4, 1}, at); };
  const Tensor x = matrix_at(0);
  const Tensor y = matrix_at(16);
  const Tensor out = matrix_at(32);
  const Tensor sums = memory.as_strided({3}, {1}, 48);
  const Plan plan = axpy.prepare(x, y, 2);
  const auto refusal = [&](ListView<Argument> arguments, ListView<Tensor> results) {
    return error_of([&] { plan.run(x.device().default_stream(), arguments, results); });
  };
  CHECK(refusal({x, y, 2}, {out}) == "argument: axpy has 2 results, but was given 1");
  CHECK(refusal({x, y, 2}, {sums, out}) ==
        "shape: axpy: result 0 should be f32[3, 4], but is f32[3]");
  CHECK(refusal({x, y, 2}, {out, poisoned({3}, f64)}) ==
        "dtype: axpy: result 1 should be f32[3], but is f64[3]");
  CHECK(refusal({x, y, 2}, {memory.as_strided({3, 4}, {1, 3}, 32), sums}) ==
        "argument: axpy: result 0 must be dense, but f32[3, 4] has strides [1, 3]");
  CHECK(refusal({x, y, 2}, {out, memory.as_strided({3}, {1}, 40)}) ==
        "argument: results 0 and 1 overlap");
  CHECK(refusal({x, y, 2}, {matrix_at(27), sums})
            .starts_with("argument: result 0 overlaps argument 1"));
  CHECK(refusal({x, y, 2}, {out, memory.as_strided({3}, {1})})
            .starts_with("argument: result 1 overlaps argument 0"));
  CHECK(refusal({x, x, 2}, {x, sums}).starts_with("argument: result 0 overlaps argument 1"));
  CHECK(refusal({memory.as_strided({3, 4}, {1, 3}), y, 2}, {x, sums})
            .starts_with("argument: result 0 overlaps argument 0"));
  CHECK(refusal({memory.as_strided({3, 4}, {-4, -1}, 47), y, 2}, {out, sums})
            .starts_with("argument: result 0 overlaps argument 0"));
  CHECK(values_of(memory) == before);
  CHECK(refusal({x, y, 2}, {matrix_at(28), sums}) == "no error");
}

TEST_CASE("wrong options are refused") {
  const Tensor x = whole_numbers({3, 4});
  const Tensor y = whole_numbers({4, 3}).as_strided({3, 4}, {1, 3});
  const auto refusal = [&](std::vector<JitOptions::InPlace> in_place) {
    const Function axpy = Function::parse(kAxpy, "", {.in_place = std::move(in_place)});
    return error_of([&] { axpy.call({x, y, 1}); });
  };
  CHECK(refusal({{2, 0}}).ends_with("result 2 over argument 0, but their counts are 2 and 3"));
  CHECK(refusal({{1, 0}}).ends_with("argument 0 ('x') should be a dense f32[3], but is f32[3, 4]"));
  CHECK(refusal({{0, 1}}).ends_with("but is a strided f32[3, 4]"));
  CHECK(refusal({{0, 0}, {1, 0}}).ends_with("twice"));
  CHECK(error_of([] { Function::parse(kAxpy, "", {.dynamic = {{0, 0, "n"}}}); }).c_str() ==
        Contains("is for lambdas"));
}

TEST_CASE("a program is loaded from a file, by name") {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "two.kiln";
  CHECK(error_of([&] { Function::load(file); }).c_str() == Contains("two.kiln"));
  std::ofstream(file) << "def up(x: f32[2]): return x + 1\ndef down(x: f32[2]): return x - 1\n";
  CHECK(values_of(Function::load(file, "up").call({tensor_of({1, 2})})[0]) == Numbers{2, 3});
  CHECK(values_of(Function::load(file).call({tensor_of({1, 2})})[0]) == Numbers{0, 1});
}

}  // namespace kiln::test
