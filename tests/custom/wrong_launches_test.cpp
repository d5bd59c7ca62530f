// Launches that must not compile. Each is beside the nearest one that does.
#include <doctest/doctest.h>

#include "kiln/containers.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

template <class Parameter, class Given>
constexpr bool kTakes = std::invocable<TypedKernel<Parameter>, Grid, Given>;

using Saxpy = TypedKernel<float, Span<const float>, Span<float>>;
static_assert(std::invocable<Saxpy, int, float, Tensor, Tensor>);
static_assert(std::invocable<Saxpy, Stream, Grid, float, Span<float>, Span<float>>);
static_assert(!std::invocable<Saxpy, int, float, Tensor>, "too few");
static_assert(!std::invocable<Saxpy, int, float, Tensor, Tensor, Tensor>, "too many");
static_assert(!std::invocable<Saxpy, int, Tensor, float, Tensor>, "swapped");
static_assert(!std::invocable<Saxpy, double, float, Tensor, Tensor>, "a size is an integer");

static_assert(kTakes<float, float> && kTakes<double, float> && kTakes<float, int>);
static_assert(kTakes<int, std::size_t>, "its value is checked at the launch");
static_assert(!kTakes<float, double> && !kTakes<int, float> && !kTakes<bool, int>);
static_assert(!kTakes<int, Tensor> && !kTakes<std::int64_t, float*>);

static_assert(kTakes<const float*, float*> && kTakes<float*, std::nullptr_t>);
static_assert(kTakes<float*, Span<float>> && kTakes<void*, Span<int>>);
static_assert(!kTakes<float*, double*> && !kTakes<float*, const float*> && !kTakes<float*, int>);
static_assert(!kTakes<float*, Span<double>> && !kTakes<float*, View<float, 2>>);
static_assert(!kTakes<float*, std::vector<float>>, "the host's memory");
static_assert(!kTakes<const float*, float (&)[4]>, "the host's memory");

static_assert(kTakes<Span<const Float16>, Span<Float16>>);
static_assert(!kTakes<Span<Float16>, Span<BFloat16>> && !kTakes<Span<float>, Span<const float>>);
static_assert(!kTakes<Span<float>, float*> && !kTakes<Span<float>, View<float, 1>>);
static_assert(kTakes<View<const int, 2>, View<int, 2>> && !kTakes<View<int, 2>, View<int, 3>>);

static_assert(kTakes<Queue<int>, Queue<int>> && !kTakes<Queue<int>, Stack<int>>);
static_assert(!kTakes<HashMap<int, float>, HashMap<int, int>> && !kTakes<Vector<int>, Tensor>);
static_assert(kTakes<Dim3, Dim3> && !kTakes<Dim3, int>);

/// The constructor is consteval, so `kernel({blocks, threads}, ...)` compiles exactly if this
/// holds.
template <Dim3 kBlocks, Dim3 kThreads, std::int64_t kShared = 0>
constexpr bool kCompiles =
    requires { typename std::bool_constant<Grid(kBlocks, kThreads, kShared).blocks() == kBlocks>; };

static_assert(kCompiles<Dim3(0x7fff'ffff, 65535, 65535), Dim3(4, 4, 64), 1024>);
static_assert(!kCompiles<Dim3(1), Dim3(1025)> && !kCompiles<Dim3(1), Dim3(32, 33)>);
static_assert(!kCompiles<Dim3(1), Dim3(0)> && !kCompiles<Dim3(1), Dim3(1, 1, 65)>);
static_assert(!kCompiles<Dim3(-1), Dim3(32)> && !kCompiles<Dim3(1, 65536), Dim3(32)>);
static_assert(!kCompiles<Dim3(0x8000'0000), Dim3(32)> && !kCompiles<Dim3(1), Dim3(32), -4>);

TEST_CASE("a shape that is not constant is refused when it is made") {
  check_fails(ErrorKind::argument,
              "1 to 1024 threads, and at most 64 along z; the launch asks for 32 x 33 x 1",
              [] { Grid::dynamic(1, {32, 33}); });
  check_fails(ErrorKind::argument, "must not be negative", [] { Grid::covering(-1); });
  check_fails(ErrorKind::argument, "must not be negative", [] { Grid::covering(SIZE_MAX); });
  check_fails(ErrorKind::argument, "65535 blocks", [] { Grid::dynamic({1, 1, 70000}, 1); });
}

TEST_CASE("a Span or a View is not made from the wrong tensor") {
  const Tensor x = Tensor::empty({3, 4}, f32, Device("emu:sm_80"));
  check_fails(ErrorKind::dtype, "a Span of f64", [&] { Span<double>{x}; });
  check_fails(ErrorKind::shape, "needs a dense tensor",
              [&] { Span<float>{x.as_strided({4, 3}, {1, 4})}; });
  check_fails(ErrorKind::shape, "a View of 3 axes", [&] { View<float, 3>{x}; });
}

}  // namespace
}  // namespace kiln::test
