#include <thread>

#include "tests/bundle/helpers.hpp"

namespace kiln::test {
namespace {

constexpr const char* kTwoFunctions = R"(
def helper(x):
    return x * 3

def norm(x: f32[R, C], w: f32[C], eps: f32):
    return rms_norm(helper(x), w, eps=abs(eps)), sum(x, axis=0)

def pairs(x: i32[N]):
    return sum(reshape(x, [-1, 2]), axis=1)
)";

const Bundle& two_functions() {
  static const Bundle bundle =
      bundle_of(kTwoFunctions, {.dimensions = {{"R", {0, 9}}, {"C", {1, 40}}, {"N", {2, 100}}}});
  return bundle;
}

constexpr const char* kShiftKernels = R"(
__constant__ int base;
__global__ void shift(int* x, int by) { x[threadIdx.x] += by * STEP + base; }
template <int Factor>
__global__ void times(int* x) { x[threadIdx.x] *= Factor; }
)";

}  // namespace

TEST_CASE("a bundle serves its ranges, and any layout, with no compiler") {
  CHECK(two_functions().functions() == std::vector<std::string>{"norm", "pairs"});
  CHECK(two_functions().targets() == std::vector{own_target()});
  const NoCompiler no_compiler;
  const Function norm = two_functions().function("norm");
  const ir::Graph graph = ops::parse_program(kTwoFunctions, "", "norm");
  Random random(1);
  for (const std::int64_t rows : {0, 1, 2, 9}) {
    for (std::int64_t columns = 1; columns <= 40; ++columns) {
      check_call(norm, graph,
                 draw_inputs(graph, random, {{"R", rows}, {"C", columns}}, Values::ordinary));
    }
  }
  const Arrays inputs = draw_inputs(graph, random, {{"R", 5}, {"C", 24}}, Values::ordinary);
  for (int arrangement = 0; arrangement < kArrangementCount; ++arrangement) {
    CAPTURE(arrangement);
    check_call(norm, graph, inputs, static_cast<Arrangement>(arrangement));
    check_call(norm, graph, inputs, static_cast<Arrangement>(arrangement), false);
  }
}

TEST_CASE("a slow variant that served one call does not take those that a fast one serves") {
  const Function function = two_functions().function("pairs", {.device = device_under_test()});
  const Tensor x = random_tensor(i32, {65});
  const auto variants_made = [&](const Tensor& argument) {
    const std::int64_t before = statistics().variants;
    function.call({argument});
    return statistics().variants - before;
  };
  CHECK(variants_made(x.as_strided({32}, {2})) == 1);
  CHECK(variants_made(x.as_strided({32}, {1})) == 1);
  CHECK(variants_made(x.as_strided({32}, {1})) == 0);
}

TEST_CASE("a call outside a bundle says what differs") {
  const Function pairs = two_functions().function("pairs");
  const Tensor x = random_tensor(i32, {8});
  pairs.call({x});
  check_fails(ErrorKind::shape, "pairs: N is 102, but test.kpack was compiled for N = 2..100",
              [&] { pairs.call({random_tensor(i32, {102})}); });
  check_fails(ErrorKind::shape, "with N = 7", [&] { pairs.call({random_tensor(i32, {7})}); });
  check_fails(ErrorKind::dtype, "should be i32[N], but is f32[8]",
              [&] { pairs.call({random_tensor(f32, {8})}); });
  check_fails(ErrorKind::argument, "takes 1 argument", [&] { pairs.call({x, x}); });
  check_fails(ErrorKind::unavailable, "needs code for emu:gfx90a, but test.kpack was compiled for",
              [&] { pairs.call({x.to(Device("emu:gfx90a"))}); });
  check_fails(ErrorKind::argument, "there is no function 'helper'; it has norm, pairs",
              [] { two_functions().function("helper"); });
  check_fails(ErrorKind::argument, "name the function", [] { two_functions().function(); });
  check_fails(ErrorKind::argument, "is from a bundle", [&] { tune(pairs, {x}); });
  check_fails(ErrorKind::argument, "no checked variants",
              [] { two_functions().function("pairs", {.checks = Checks::all()}); });
  CHECK(pairs.explain({x}).find("sum") != std::string::npos);
}

TEST_CASE("a result overwrites its argument only if the bundle was made for that") {
  const std::string text = "def step(x: f32[N], by: f32, to: f32): return flip(x) * by + to";
  const Tensor x = upload(array_of(f32, {1, 2, 3}));
  const Function plain = bundle_of(text).function("", {.in_place = {{0, 0}}});
  check_fails(ErrorKind::unavailable, "result 0 overwrites argument 0",
              [&] { plain.call({x, 2, 1}); });
  const Function function =
      bundle_of(text, {.in_place = {{0, 0}}}).function("", {.in_place = {{0, 0}}});
  function.call({x, 2, 1});
  CHECK(elements<float>(x) == std::vector<float>{7, 5, 3});
  check_fails(ErrorKind::unavailable, "argument 2 ('to') is a tensor, but was compiled as a number",
              [&] { function.call({x, 2, upload(scalar_of(f32, 1))}); });
  check_fails(ErrorKind::argument, "result 0 can't overwrite argument 1",
              [&] { bundle_of(text, {.in_place = {{0, 1}}}); });
}

TEST_CASE("threads share a bundle, and a function outlives it") {
  std::optional<Bundle> bundle =
      bundle_of("def f(x: i32[N]): return x + 1", {.dimensions = {{"N", {1, 64}}}});
  std::vector<std::optional<Function>> functions(8);
  std::vector<std::vector<int>> results(functions.size());
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < std::ssize(functions); ++i) {
      threads.emplace_back([&, i] {
        functions[i] = bundle->function();
        results[i] = elements<int>(functions[i]->call({upload(filled(i32, {i + 1}, i))})[0]);
      });
    }
  }
  bundle.reset();
  for (int i = 0; i < std::ssize(functions); ++i) {
    CHECK(results[i] == std::vector<int>(i + 1, i + 1));
  }
  CHECK(elements<int>(functions[0]->call({upload(filled(i32, {64}, 4))})[0]) ==
        std::vector<int>(64, 5));
}

TEST_CASE("custom kernels come from a bundle with their types and variables") {
  const KernelOptions options = {.defines = {{"STEP", "10"}}, .variables = {"base"}};
  const Bundle bundle = Bundle::from_bytes(compile_bundle(
      {{kShiftKernels, "k.cu", "", options}, {kShiftKernels, "k.cu", "times<3>", options}},
      {.targets = {own_target()}}));
  CHECK(bundle.kernels() == std::vector<std::string>{"shift", "times<3>"});
  const NoCompiler no_compiler;
  const Tensor x = upload(array_of(i32, {1, 2}));
  const int base = 100;
  bundle.kernel("shift").write(device_under_test().default_stream(), "base",
                               std::as_bytes(std::span(&base, 1)));
  bundle.kernel("shift").launch(Grid::dynamic(1, 2), {x, 2});
  bundle.kernel("times<3>").launch(Grid::dynamic(1, 2), {x});
  CHECK(elements<int>(x) == std::vector{363, 366});
  check_fails(ErrorKind::dtype, "parameter 1 (i32* x)", [&] {
    bundle.kernel("shift").launch(Grid::dynamic(1, 2), {random_tensor(f32, {2}), 2});
  });
  check_fails(ErrorKind::unavailable, "needs code for emu:gfx90a",
              [&] { bundle.kernel("shift").prepare(Device("emu:gfx90a")); });
}

TEST_CASE("what an application recorded makes a bundle with which it never compiles") {
  const ScopedVariable nothing_in_memory("KILN_MAX_KERNELS", "0");
  const Tensor x = random_tensor(f32, {6, 10});
  const Tensor columns = x.as_strided({10, 6}, {1, 10});
  const auto application = [&](std::int64_t rows) {
    const auto scale = jit([](Expr a, Expr by) { return tanh(a) * by; },
                           {.dynamic = {{.arg = 0, .axis = 0, .name = "rows"}}});
    const auto shift = jit([&](Expr a) { return a + sum(Expr(x)); }, {.fast_math = true});
    const Tensor counts = upload(array_of(i32, {5}));
    Kernel::parse(kShiftKernels, "shift", {.defines = {{"STEP", "7"}}})
        .launch(Grid::dynamic(1, 1), {counts, 1});
    return Arrays{download(scale(x.as_strided({rows, 10}, {10, 1}), 0.5)), download(shift(columns)),
                  download(counts)};
  };
  const TemporaryFolder folder;
  const std::string file = folder / "app.kuse";
  const Arrays other_size = application(3);
  Arrays expected;
  {
    const ScopedVariable recording("KILN_RECORD", file);
    write_file(file, R"({"version":1,"targ)");  // As a kill leaves it.
    expected = application(6);
    const std::string once = contents_of(file);
    application(6);
    CHECK(contents_of(file) == once);
  }
  std::string bytes;
  const std::string warning =
      standard_error_of([&] { bytes = compile_bundle({{contents_of(file), file}}, {}); });
  CHECK(warning.find("app.kuse:1: passing over a damaged line") != std::string::npos);
  const Bundle bundle = Bundle::from_bytes(bytes);
  CHECK(bundle.functions().size() == 2);
  CHECK(bundle.targets() == std::vector{own_target()});

  const NoCompiler no_compiler;
  check_fails(ErrorKind::compile, "KILN_NO_COMPILE", [&] { application(6); });
  bundle.install();
  check_identical(expected, application(6));
  check_identical(other_size, application(3));
  check_fails(ErrorKind::compile, "KILN_NO_COMPILE", [&] { eval(tanh(Expr(x)) * 0.25 - 3); });
}

TEST_CASE("a record leaves out what failed, and what a bundle can't hold") {
  const TemporaryFolder folder;
  const std::string file = folder / "app.kuse";
  const ScopedVariable recording("KILN_RECORD", file);
  const Device device = device_under_test();
  check_fails(ErrorKind::compile, "absent", [&] {
    Kernel::parse("__global__ void broken(int* x) { *x = absent; }").prepare(device);
  });
  const std::string warning = standard_error_of([&] {
    Kernel::parse("__global__ void one(int* x) { *x = 1; }", "", {.checks = Checks::all()})
        .prepare(device);
  });
  CHECK(warning.find("leaves out checked kernels, such as one") != std::string::npos);
  eval(Expr(random_tensor(f32, {3})) * 41);
  const Bundle bundle = Bundle::from_bytes(compile_bundle({{contents_of(file), file}}, {}));
  CHECK(bundle.kernels().empty());
  CHECK(bundle.functions().size() == 1);
}

TEST_CASE("a traced program with a user's kernel serves a range, by name and once installed") {
  const ScopedVariable nothing_in_memory("KILN_MAX_KERNELS", "0");
  const Tensor bias = upload(array_of(i32, {100}));
  const auto make = [&] {
    const Kernel kernel = Kernel::parse(R"(__global__ void back(const int* x, int n, int* y) {
      if (const long long i = kiln::thread_index(); i < n) y[i] = x[n - 1 - i];
    })");
    return jit(
        [kernel, bias](Expr x) {
          return custom_call(kernel, x.size(),
                             {x, x.size(), CallArgument::output(i32, x.shape())})[0] +
                 Expr(bias);
        },
        {.dynamic = {{.arg = 0, .axis = 0, .name = "N"}}});
  };
  const Bundle bundle = Bundle::from_bytes(
      compile_bundle({{.function = "back", .traced = make(), .arguments = {bias}}},
                     {.targets = {own_target()}, .dimensions = {{"N", {1, 8}}}}));
  const NoCompiler no_compiler;
  const Tensor x = upload(array_of(i32, {1, 2, 3, 4, 5}));
  CHECK(elements<std::int32_t>(bundle.function("back").call({x, bias})[0]) ==
        std::vector{105, 104, 103, 102, 101});
  bundle.install();
  CHECK(elements<std::int32_t>(make()(x.as_strided({3}, {2}))) == std::vector{105, 103, 101});
}

}  // namespace kiln::test
