// The checked mode of generated kernels: it finds what is wrong, and nothing else.
#include <doctest/doctest.h>

#include <regex>

#include "jit/executable.hpp"
#include "jit/kernel_cache.hpp"
#include "runtime/access.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

const JitOptions with_bounds = {.checks = {.bounds = true}};
const JitOptions with_overflow = {.checks = {.overflow = true}};

void check_matches(const std::string& text, const std::string& pattern) {
  CHECK_MESSAGE(std::regex_search(text, std::regex(pattern)), text, " lacks ", pattern);
}

// Right kernels never stray, so this plants a fault: a plan that has lost its guards is given sizes
// that they would have refused.
std::string fault_without_guards(const Program& program, const Arrays& inputs,
                                 const RunOptions& options, ListView<Argument> arguments,
                                 const Tensor& result) {
  const Stream stream = device_under_test().default_stream();
  runtime::Device& device = runtime::Access::of(device_under_test());
  codegen::Program lowered =
      codegen::lower(program.graph(), call_of(program.graph(), inputs, options), device.target(),
                     {.checks = with_bounds.checks});
  lowered.plan.guards.clear();
  const detail::Executable executable(std::move(lowered.plan),
                                      detail::load_kernels(device, lowered.kernels, false), device);
  detail::Binding binding;
  REQUIRE(executable.bind({arguments}, binding));
  executable.launch(*runtime::Access::of(stream), {&result, 1}, binding);
  try {
    stream.synchronize();
  } catch (const Error& error) {
    CHECK(error.kind() == ErrorKind::fault);
    return error.what();
  }
  return "no fault";
}

TEST_CASE("checked mode: a load out of bounds is reported and reads 0") {
  const Program program("x: f32[N], y: f32[M]", "x + prim_slice(f32[N], y, start=[0], step=[1])");
  const Arrays inputs = {filled(f32, {5001}, 1), filled(f32, {5000}, 2)};
  const GuardedTensor y(inputs[1], Arrangement::dense);
  const GuardedTensor result = GuardedTensor::poisoned(f32, {5001});
  check_matches(fault_without_guards(program, inputs, {.any_size = true},
                                     {upload(inputs[0]), y.tensor()}, result.tensor()),
                R"(^kernel kiln_\w+ \(add -> f32\[N\]\), block \d+, thread \d+: a load from )"
                R"(argument 1: index 5000 is out of range for an extent of 5000$)");
  CHECK(download(result.tensor()).get(0).to_double() == 3);
  CHECK(download(result.tensor()).get(5000).to_double() == 1);
  device_under_test().synchronize();
}

TEST_CASE("checked mode: a store out of bounds is reported and is not made") {
  const Program program("x: f32[N], v: f32[M]", "update_slice(x, v, [0])");
  const Arrays inputs = {filled(f32, {1000}, 1), filled(f32, {1009}, 2)};
  const GuardedTensor x(inputs[0], Arrangement::dense);
  check_matches(fault_without_guards(program, inputs, {.in_place = {{0, 0}}, .any_size = true},
                                     {x.tensor(), upload(inputs[1])}, x.tensor()),
                "a store to argument 0: index 100[0-8] is out of range for an extent of 1000$");
  CHECK(x.guards_are_intact());
  CHECK(download(x.tensor()).get(0).to_double() == 2);
}

TEST_CASE("checked mode: signed overflow and bad indices name the kernel and the thread") {
  // Idle threads hold zeros, and 0 - INT_MIN would overflow.
  const Program program("a: i32[N], b: i32, i: i64[N]", "take(a, i, axis=0) - b",
                        {.checks = Checks::all()});
  const auto fault_of = [&](double last, double b, double index) {
    const Arrays inputs = {array_of(i32, {-1, -2, last}), scalar_of(i32, b),
                           array_of(i64, {0, 1, index})};
    return program.launch(inputs, {.by_value = true}).fault;
  };
  CHECK(fault_of(-3, -2147483648.0, 2).empty());
  check_matches(fault_of(2147483647, -1, 2),
                R"(^kernel kiln_\w+ \(.*\), block 0, thread \d+: subtract of i32 overflows: )"
                "2147483648 wraps to -2147483648$");
  check_matches(fault_of(0, 0, 3), R"(block 0, thread \d+: gather: index 3 is out of range)");
  CHECK(fault_of(2147483646, -1, 2).empty());
}

TEST_SUITE("large") {
  TEST_CASE("checked mode: each kind of overflow, and its nearest miss") {
    struct Case {
      std::string dtype;
      std::string expression;
      std::vector<double> fits;
      std::vector<double> overflows;
      std::string operation;
    };
    constexpr double kHalf = 0x1p62;
    const std::vector<Case> cases = {
        {"i8", "x + x", {63, -64, 0}, {0, 0, 64}, "add of i8 overflows: 128 wraps to -128"},
        {"i16", "x * x", {181, -181, 0}, {0, -182, 0}, "multiply of i16"},
        {"i64",
         "x * x",
         {3037000499, 1, 0},
         {3037000500, 1, 0},
         "multiply of i64 overflows: about"},
        {"i8", "-x", {-127, 127, 0}, {-128, 0, 0}, "negative of i8"},
        {"i8", "abs(x)", {-127, 127, 0}, {0, -128, 0}, "abs of i8"},
        {"i8", "x // flip(x, 0)", {-128, 0, 0}, {-128, 0, -1}, "floor_divide of i8"},
        {"i32", "x ** flip(x, 0)", {0, 9, -3}, {2, 0, 31}, "power of i32"},
        {"i64", "sum(x)", {kHalf, kHalf, -1}, {kHalf, kHalf, 0}, "sum of i64"},
        {"i64", "prod(x)", {-kHalf, 2, 1}, {kHalf, 2, 1}, "prod of i64"},
        {"i64", "cumsum(x, 0)", {kHalf, -1, kHalf}, {kHalf, kHalf, -1}, "running sum of i64"},
        {"i32", "x @ x", {46340, 296, 0}, {46340, 297, 0}, "matmul of i32"},
        {"i32", "scatter_add(x, 0, x * 0, x)", {1e9, 1e8, 0}, {1e9, 1e9, 0}, "scatter_add of i32"},
        // Only what is returned from the middle is computed, and the padding has no operands.
        {"i8", "pad(x[1:2] - -128, 2)", {5, -1, 5}, {-1, 0, -1}, "subtract of i8"}};
    for (const Case& each : cases) {
      INFO(each.expression);
      const Program program("x: " + each.dtype + "[3]", each.expression, with_overflow);
      const DType dtype = program.graph().inputs[0]->dtype;
      program.check({array_of(dtype, each.fits)});
      check_matches(program.launch({array_of(dtype, each.overflows)}, {}).fault, each.operation);
    }
    Program("x: u8[3], y: i8[3]", "x + x, y << 7, astype(y, u8)", with_overflow)
        .check({array_of(u8, {200, 255, 1}), array_of(i8, {-1, 127, 3})});
  }

  TEST_CASE("checked mode: every schedule gives its usual results") {
    const JitOptions all = {.checks = Checks::all()};
    Program rows("x: bf16[R, C], k: i32[R, C]",
                 "softmax(x), sum(x, axis=0), cumsum(k, 1), x.T, argsort(k), sum(k - 1, axis=1)",
                 all);
    rows.check_random({{"R", 37}, {"C", 131}}, Values::whole);
    Program strided("x: f32[R, C], q: i4[R, 64]", "x + 1, astype(q, f32)", with_bounds);
    strided.check_random({{"R", 9}, {"C", 33}}, Values::whole,
                         {.arguments = {Arrangement::reversed, Arrangement::dense}});
    strided.check_random({{"R", 9}, {"C", 33}}, Values::whole,
                         {.arguments = {Arrangement::every_other}});
    Program product("a: f16[2, 150, 72], b: f16[72, 136], c: f16[136]", "relu(a @ b + c)", all);
    const Arrays inputs = product.draw({}, Values::whole);
    product.check(inputs);
    for (const codegen::Choice& choice : product.choices(inputs, {})) {
      product.check(inputs, {.chosen = {choice.candidates[choice.candidates.size() / 2]}});
    }
  }
}

TEST_SUITE("no device") {
  TEST_CASE("checked mode: checks that are off leave no trace in the source") {
    const Program program("x: i32[64, 300], i: i64[64, 5]", "sum(take_along_axis(x * x, i, 1))");
    const Arrays inputs = {filled(i32, {64, 300}, 0), filled(i64, {64, 5}, 0)};
    for (const char* target : {"sm_90a", "gfx942", "cpu:x86-64-v3"}) {
      const auto says = [&](const Checks& checks, std::string_view words) {
        const codegen::Program lowered =
            codegen::lower(program.graph(), call_of(program.graph(), inputs, {}),
                           parse_target(target), {.checks = checks});
        return lowered.kernels[0].text.find(words) != std::string::npos;
      };
      const char* mark = target[0] == 'c' ? "@text." : "report_at";
      CHECK(says(Checks::all(), mark));
      CHECK(!says({}, mark));
    }
  }
}

}  // namespace
}  // namespace kiln::test
