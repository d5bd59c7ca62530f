// Users' kernels and scalar functions inside programs. The reference is the same program written
// with built-in operations, on the interpreter.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>

#include "ir/interpreter/compare.hpp"
#include "ir/interpreter/interpreter.hpp"
#include "jit/from_graph.hpp"
#include "jit/kernel_cache.hpp"
#include "jit/trace.hpp"
#include "kiln/attention.hpp"
#include "kiln/bundle.hpp"
#include "kiln/custom_op.hpp"
#include "kiln/ops.hpp"
#include "runtime/access.hpp"
#include "tests/support/compilers.hpp"
#include "tests/support/failures.hpp"
#include "tests/support/program.hpp"

namespace kiln::test {
namespace {

Arrays interpreted(std::string_view parameters, std::string_view results, const Arrays& inputs) {
  return ir::interpret(Program(parameters, results).graph(), inputs).outputs;
}

Arrays downloaded(const std::vector<Tensor>& tensors) {
  device_under_test().synchronize();
  Arrays arrays;
  std::ranges::transform(tensors, std::back_inserter(arrays), download);
  return arrays;
}

// A block for each row, with dynamic shared memory.
const Kernel& mirror_kernel() {
  static const Kernel kernel = Kernel::parse(R"(using namespace kiln;
struct Shift { float by; short unused; };
__global__ void mirror(View<const float, 2> x, float scale, int width, Shift shift,
                       View<float, 2> y, Span<int> counts) {
  extern __shared__ float row[];
  const int column = threadIdx.y * blockDim.x + threadIdx.x;
  if (column < width) row[column] = x(blockIdx.y, column);
  __syncthreads();
  if (column < width) y(blockIdx.y, column) = row[width - 1 - column] * scale + shift.by;
  if (column == 0) atomic_add(&counts[blockIdx.y % 2], 1);
})");
  return kernel;
}

std::vector<Expr> mirrored(const Expr& x, const Operand& scale, const Expr& counts) {
  const struct {
    float by;
    short unused;
  } shift = {3, 0};
  return custom_call(
      mirror_kernel(), {{1, x.shape(0)}, {8, (x.shape(1) + 7) / 8}, x.shape(1) * 4},
      {x, scale, x.shape(1), CallArgument::bytes(std::as_bytes(std::span(&shift, 1))),
       CallArgument::output(f32, x.shape()), CallArgument::output(counts)});
}

const JitOptions named_matrix = {.dynamic = {{0, 0, "R"}, {0, 1, "C"}}};

TEST_CASE("a custom kernel is a step of a program, at any size") {
  const auto function = jit(
      [](Expr x, Expr scale, Expr counts) {
        const Expr next = x + 1;
        const std::vector<Expr> results = mirrored(next, scale, counts);
        return std::vector{results[0] - next, results[1]};
      },
      named_matrix);
  Random random(1);
  for (const Sizes& shape : {Sizes{5, 37}, Sizes{3, 67}}) {
    const Arrays inputs = {random.array(f32, shape, Values::whole), array_of(i32, {10, 20})};
    const Tensor counts = upload(inputs[1]);
    Arrays expected = interpreted("x: f32[R, C]", "flip(x + 1, 1) * 2 + 3 - (x + 1)", {inputs[0]});
    const std::int64_t odd_rows = shape[0] / 2;
    expected.push_back(array_of(i32, {11.0 + odd_rows, 20.0 + odd_rows}));
    check_identical(expected, downloaded(function.call({upload(inputs[0]), 2.0, counts})));
    check_identical({inputs[1]}, {download(counts)});
  }
  // Repeated calls become a graph where the device has them, which a new number then patches.
  const Arrays inputs = {random.array(f32, {5, 37}, Values::whole)};
  const Tensor x = upload(inputs[0]);
  const std::vector results = {upload(filled(f32, {5, 37}, 0)), upload(filled(i32, {2}, 0))};
  const Tensor counts = upload(filled(i32, {2}, 0));
  for (const int scale : {2, 2, 2, 4, 5, 2}) {
    const std::int64_t before = statistics().launches;
    function.run(device_under_test().default_stream(), {x, 1.0 * scale, counts}, results);
    CHECK(statistics().launches - before >= 4);
    const std::string formula = fmt::format("flip(x + 1, 1) * {} + 3 - (x + 1)", scale);
    check_identical({interpreted("x: f32[R, C]", formula, inputs)[0], array_of(i32, {3, 2})},
                    downloaded(results));
  }
  check_fails(
      ErrorKind::shape, "kernel mirror: the number of threads in a block must be from 1 to 1024",
      [&] { function(upload(filled(f32, {1, 1025}, 0)), 2.0, upload(filled(i32, {2}, 0))); });
}

TEST_CASE("a scalar function fuses, and is not called where there is no element") {
  // On a zero, such as an idle thread holds, it would never return.
  const ScalarFunction steps(R"(template <class T> __device__ T steps(T n, T start) {
  for (; n != 1; ++start) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  return start;
})",
                             "steps");
  const auto function = jit([&](Expr x) { return sum(steps(x, 100) * 2, 1); });
  const HostArray x = array_of(i32, {2, 3}, {1, 27, 6, 7, 2, 97});
  const std::int64_t before = statistics().launches;
  const Arrays results = downloaded({function(upload(x))});
  CHECK(statistics().launches - before == 1);
  check_identical({array_of(i64, {2 * (300 + 111 + 8), 2 * (300 + 16 + 1 + 118)})}, results);
}

const ScalarFunction& leaky_function() {
  static const ScalarFunction function(R"(__device__ float leaky(float x, float slope) {
  KILN_ASSERT(slope < 1);
  return x > 0 ? x : x * slope;
})",
                                       "leaky", {.file_name = "leaky.cu"});
  return function;
}

TEST_SUITE("large") {
  TEST_CASE("a custom kernel's tensors may be laid out, shared and left unused in any way") {
    Random random(2);
    const HostArray x = random.array(f32, {6, 6}, Values::whole);
    const Arrays expected = interpreted("x: f32[6, 6]", "flip(x, 1) * 2 + 3", {x});
    const auto twice = jit([](Expr given) {
      const Expr y = mirrored(given, 2, zeros({2}, i32))[0];
      return std::vector{y, y};
    });
    const GuardedTensor strided(x, Arrangement::column_major);
    const GuardedTensor first = GuardedTensor::poisoned(f32, {6, 6}, Arrangement::misaligned);
    const GuardedTensor second = GuardedTensor::poisoned(f32, {6, 6});
    const Stream stream = device_under_test().default_stream();
    twice.run(stream, {strided.tensor()}, {first.tensor(), second.tensor()});
    check_identical({expected[0], expected[0]}, downloaded({first.tensor(), second.tensor()}));
    CHECK(first.guards_are_intact());

    const Tensor both = upload(x);
    const Tensor other = upload(filled(f32, {6, 6}, 0));
    twice.run(stream, {both}, {both, other});
    check_identical({expected[0], expected[0]}, downloaded({both, other}));
    CHECK(jit([](Expr given) { return mirrored(given, 2, zeros({2}, i32))[1]; },
              named_matrix)(upload(filled(f32, {0, 5}, 0)))
              .to_bytes() == std::vector<std::byte>(8));
  }

  TEST_CASE("a kernel that may write to its input gets a copy, and a checked program checks it") {
    const Kernel kernel = Kernel::parse(R"(
__global__ void spoil(float* x, kiln::Span<float> y, unsigned char n) {
  const int i = kiln::thread_index();
  if (i < n) y[i] = ++x[i % 3];
})");
    const auto function = jit(
        [&](Expr x, Expr n) {
          return custom_call(kernel, x.size(), {x, CallArgument::output(f32, x.shape()), n})[0] + x;
        },
        {.checks = {.bounds = true}});
    const Tensor x = upload(array_of(f32, {1, 2, 3}));
    check_identical({array_of(f32, {3, 5, 7}), array_of(f32, {1, 2, 3})},
                    downloaded({function(x, 3), x}));
    check_fails(ErrorKind::fault, "kernel.cu:4: kernel spoil, block 0, thread 3: a Span: index 3",
                [&] { downloaded({function(x, 4)}); });
    check_fails(ErrorKind::dtype, "is 256, which does not fit the u8", [&] { function(x, 256); });
  }

  TEST_CASE("a custom call that does not fit its kernel is refused, naming the parameter") {
    const Tensor x = upload(filled(f32, {2, 3}, 0));
    const Tensor counts = upload(filled(i32, {2}, 0));
    const auto refuses = [](ErrorKind kind, const std::string& words, const auto& expression) {
      check_fails(kind, words, [&] { eval(expression()); });
    };
    refuses(ErrorKind::dtype, " x) is a tensor of f64",
            [&] { return mirrored(astype(x, f64), 2, counts)[0]; });
    refuses(ErrorKind::shape, " x) has shape [2, 3, 1]",
            [&] { return mirrored(reshape(x, {2, 3, 1}), 2, counts)[0]; });
    refuses(ErrorKind::argument, " scale) is a tensor", [&] { return mirrored(x, x, counts)[0]; });
    refuses(ErrorKind::argument, " scale) is computed on the device",
            [&] { return mirrored(x, sum(x), counts)[0]; });
    refuses(ErrorKind::argument, "as a number, but the call passes a tensor",
            [&] { return mirrored(x, upload(scalar_of(f32, 1)), counts)[0]; });
    refuses(ErrorKind::argument, "takes 6 arguments",
            [&] { return custom_call(mirror_kernel(), 1, {CallArgument::output(x)})[0]; });
    refuses(ErrorKind::argument, "has no effect",
            [&] { return custom_call(mirror_kernel(), 1, {x})[0]; });
    refuses(ErrorKind::shape, "a block's size must be from 1 to 1024",
            [&] { return custom_call(mirror_kernel(), {{1}, {0}}, {CallArgument::output(x)})[0]; });
  }

  TEST_CASE("a program with a user's kernel and function runs from a bundle, with no compiling") {
    const auto function = jit([](Expr x, Expr scale) {
      return leaky_function()(mirrored(x, scale, zeros({2}, i32))[0], 0.5);
    });
    const Arrays inputs = {Random(4).array(f32, {6, 6}, Values::whole)};
    const Tensor x = upload(inputs[0]);
    const std::string bytes =
        compile_bundle({{.function = "mirror", .traced = function, .arguments = {x, 2.0}}},
                       {.targets = {runtime::Access::of(device_under_test()).target().name}});
    const TemporaryFolder folder;
    const ScopedVariable empty_cache("KILN_CACHE_DIR", folder / "cache");
    // Not KILN_NO_COMPILE, which would also stop the HSA double from emulating what it loads.
    const std::int64_t compiled = statistics().compiled;
    check_identical(
        interpreted("x: f32[6, 6]", "maximum(flip(x, 1) * 2 + 3, flip(x, 1) + 1.5)", inputs),
        downloaded(Bundle::from_bytes(bytes).function("mirror").call({x, 2.0})));
    CHECK(statistics().compiled == compiled);
  }

  TEST_CASE("a scalar function joins a matmul's kernel, rounds once, and can assert") {
    Random random(3);
    const Arrays inputs = {random.array(bf16, {70, 64}, Values::whole),
                           random.array(bf16, {64, 40}, Values::whole)};
    const auto layer = [](Expr a, Expr b, Expr slope) {
      return leaky_function()(matmul(a, b), slope);
    };
    const Tensor a = upload(inputs[0]);
    const Tensor b = upload(inputs[1]);
    const auto function = jit(layer, {.checks = Checks::all()});
    CHECK(function.explain({a, b, 0.375}).find("leaky, matmul") != std::string::npos);
    check_identical(interpreted("a: bf16[70, 64], b: bf16[64, 40]",
                                "where(a @ b > 0, a @ b, (a @ b) * 0.375)", inputs),
                    downloaded({function(a, b, 0.375)}));
    check_fails(ErrorKind::fault, "leaky.cu:2: kernel kiln_",
                [&] { downloaded({function(a, b, 2.0)}); });

    const ScalarFunction broken("\n__device__ float broken(float x) { return y; }", "broken");
    check_fails(ErrorKind::compile, "function.cu", [&] { eval(broken(a)); });
    check_fails(ErrorKind::argument, "must be an identifier", [] { ScalarFunction("", "f(); g"); });
  }

  TEST_CASE("a scalar function in attention's score sees no product of a tile's padding") {
    const ScalarFunction capped(R"(__device__ float capped(float x) {
  KILN_ASSERT(x > 0);
  return x < 3 ? x : 3;
})",
                                "capped");
    const auto function = jit(
        [&](Expr q, Expr k) {
          const auto score = [&](Expr x, Expr, Expr, Expr, Expr) { return capped(x); };
          return attention(abs(q) + 0.25, abs(k) + 0.25, k, {.causal = true, .score_fn = score});
        },
        {.checks = {.assertions = true}});
    Program reference(R"(def capped(score):
    return minimum(score, 3)
def f(q: f16[1, 2, 37, 32], k: f16[1, 2, 45, 32]):
    return attention(abs(q) + 0.25, abs(k) + 0.25, k, causal=True, score_fn=capped)
)");
    const Arrays inputs = reference.draw();
    const Arrays results = downloaded({function(upload(inputs[0]), upload(inputs[1]))});
    const ir::Comparison found =
        ir::compare_with_interpreter(reference.graph(), inputs, results)[0];
    CHECK_MESSAGE(found.agrees, found.report);
  }
}

TEST_SUITE("no device") {
  TEST_CASE("a template that would fill shared memory leaves room for a function's checks") {
    const Expr q = Tensor::empty({1, 8, 1024, 128}, bf16, Device("emu:sm_80"));
    const auto score = [](Expr x, Expr, Expr, Expr, Expr) { return leaky_function()(x, x); };
    const std::array outputs = {attention(q, q, q, {.score_fn = score})};
    const ir::Graph graph = detail::make_program("f", {}, outputs).graph;
    for (const char* name : {"gfx942", "sm_90a"}) {
      const Target target = parse_target(name);
      if (has_compiler(target)) {
        const codegen::Program program = detail::lower_dense(
            graph, {}, target, {.explain = true, .checks = {.assertions = true}});
        const char* unit = target.backend == Backend::hip ? "MFMA" : "wgmma";
        CHECK(program.explanation.find(unit) != std::string::npos);
        CHECK_NOTHROW(detail::build_binaries(target, program.kernels, false));
      }
    }
  }

  TEST_CASE(
      "programs with users' code compile for both vendors, and the interpreter refuses them") {
    const Expr x = Tensor::empty({64, 64}, f32, Device("emu:sm_80"));
    const std::array outputs = {leaky_function()(mirrored(x, 2, zeros({2}, i32))[0], 0.5)};
    const ir::Graph graph = detail::make_program("f", {}, outputs).graph;
    check_fails(ErrorKind::unavailable, "can't run the C++",
                [&] { ir::interpret(graph, Arrays{filled(f32, {64, 64}, 0)}); });
    for (const char* name : {"sm_90a", "gfx942"}) {
      const Target target = parse_target(name);
      if (has_compiler(target)) {
        const codegen::Program program =
            detail::lower_dense(graph, {}, target, {.checks = Checks::all()});
        CHECK(detail::build_binaries(target, program.kernels, false).size() == 3);
      }
    }
  }
}

}  // namespace
}  // namespace kiln::test
