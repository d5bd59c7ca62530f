// kiln::blas against plain loops. Whatever a routine must not use holds NaN.
#include "kiln/blas.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "kiln/jit.hpp"
#include "tests/support/device.hpp"
#include "tests/support/failures.hpp"

namespace kiln::test {
namespace {

using blas::Diagonal;
using blas::Side;
using blas::Triangle;
using enum Arrangement;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// A matrix on the host. A vector is one column.
struct Matrix {
  using Element = std::function<double(std::int64_t, std::int64_t)>;

  std::int64_t height;
  std::int64_t width;
  std::vector<double> values;

  Matrix(std::int64_t height, std::int64_t width, const Element& element)
      : height(height), width(width) {
    for (std::int64_t offset = 0; offset < height * width; ++offset) {
      values.push_back(element(offset / width, offset % width));
    }
  }

  static Matrix of(const HostArray& array) {
    const std::int64_t width = array.rank() == 2 ? array.shape[1] : 1;
    return {array.rank() == 0 ? 1 : array.shape[0], width,
            [&](std::int64_t i, std::int64_t j) { return array.get(i * width + j).to_double(); }};
  }

  static Matrix of(const Tensor& tensor) { return of(download(tensor)); }

  static Matrix all(std::int64_t height, std::int64_t width, double value) {
    return {height, width, [&](std::int64_t, std::int64_t) { return value; }};
  }

  double operator()(std::int64_t i, std::int64_t j) const { return values[i * width + j]; }

  Matrix transposed() const {
    return {width, height, [&](std::int64_t i, std::int64_t j) { return (*this)(j, i); }};
  }

  /// This matrix inside the triangle, and `other` outside it.
  Matrix within(Triangle triangle, const Matrix& other) const {
    return {height, width, [&](std::int64_t i, std::int64_t j) {
              return (triangle == Triangle::lower ? i >= j : i <= j) ? (*this)(i, j) : other(i, j);
            }};
  }

  Matrix within(Triangle triangle, double other) const {
    return within(triangle, all(height, width, other));
  }

  /// With `value` on its diagonal, if that is a unit one.
  Matrix with_unit(Diagonal diagonal, double value) const {
    return {height, width, [&](std::int64_t i, std::int64_t j) {
              return i == j && diagonal == Diagonal::unit ? value : (*this)(i, j);
            }};
  }
};

Matrix product_of(const Matrix& a, const Matrix& b) {
  return {a.height, b.width, [&](std::int64_t i, std::int64_t j) {
            long double sum = 0;
            for (std::int64_t k = 0; k < a.width; ++k) {
              sum += static_cast<long double>(a(i, k)) * b(k, j);
            }
            return static_cast<double>(sum);
          }};
}

Matrix magnitudes_of(const Matrix& a) {
  return {a.height, a.width, [&](std::int64_t i, std::int64_t j) { return std::abs(a(i, j)); }};
}

double value_of(const Tensor& scalar) {
  return Matrix::of(scalar)(0, 0);
}

/// One dtype and one way of laying out operands, for a test's calls.
class Trial {
 public:
  Trial(DType dtype, Arrangement arrangement) : dtype_(dtype), arrangement_(arrangement) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  ~Trial() {
    for (const GuardedTensor& operand : operands_) {
      CHECK_MESSAGE(operand.guards_are_intact(), name(), ": a write fell outside an operand");
    }
  }

  std::string name() const {
    return std::string(dtype_name(dtype_)) + ", " + std::string(name_of(arrangement_));
  }

  Matrix draw(std::int64_t height, std::int64_t width = 1) {
    return Matrix::of(random_.array(dtype_, {height, width}));
  }

  Tensor matrix(const Matrix& a) { return place({a.height, a.width}, a); }
  Tensor vector(const Matrix& x) { return place({x.height}, x); }

  /// Asserts that `actual` is `alpha a b + beta c`, to within the rounding of each of its terms.
  void check(const Matrix& actual, double alpha, const Matrix& a, const Matrix& b, double beta,
             const Matrix& c) const {
    const Matrix product = product_of(a, b);
    const Matrix magnitude = product_of(magnitudes_of(a), magnitudes_of(b));
    const double epsilon = std::ldexp(1.0, dtype_ == f32 ? -23 : -52);
    const double tolerance = (std::sqrt(static_cast<double>(a.width)) + 2) * epsilon;
    REQUIRE(actual.values.size() == product.values.size());
    for (std::size_t i = 0; i < product.values.size(); ++i) {
      const double kept = beta == 0 ? 0 : beta * c.values[i];
      const double expected = alpha * product.values[i] + kept;
      const double allowed = tolerance * (std::abs(alpha) * magnitude.values[i] + std::abs(kept));
      const bool is_right =
          std::isnan(expected)
              ? std::isnan(actual.values[i])
              : std::isfinite(allowed) && std::abs(actual.values[i] - expected) <= allowed;
      if (!is_right) {
        FAIL_CHECK(name(), ": element ", i, " is ", actual.values[i], ", expected ", expected);
        return;
      }
    }
  }

  /// The same for `alpha a b`, or `alpha b a`.
  void check(const Matrix& actual, Side side, double alpha, const Matrix& a, const Matrix& b,
             double beta = 0, const Matrix& c = Matrix::all(0, 0, 0)) const {
    check(actual, alpha, side == Side::left ? a : b, side == Side::left ? b : a, beta, c);
  }

 private:
  Tensor place(const Sizes& shape, const Matrix& a) {
    return operands_.emplace_back(array_of(dtype_, shape, a.values), arrangement_).tensor();
  }

  DType dtype_;
  Arrangement arrangement_;
  Random random_{7};
  std::vector<GuardedTensor> operands_;
};

using Setups = std::initializer_list<std::pair<DType, Arrangement>>;

void for_each_trial(Setups setups, const std::function<void(Trial&)>& test) {
  for (const auto& [dtype, arrangement] : setups) {
    Trial trial(dtype, arrangement);
    test(trial);
  }
}

void for_each_triangle(const std::function<void(Triangle, Diagonal)>& test) {
  for (const Triangle triangle : {Triangle::lower, Triangle::upper}) {
    for (const Diagonal diagonal : {Diagonal::stored, Diagonal::unit}) {
      CAPTURE(triangle);
      CAPTURE(diagonal);
      test(triangle, diagonal);
    }
  }
}

// A random triangle is very badly conditioned, and this right-hand side hides that: its solution is
// small. A solver that inverts blocks leaves a residual far above the rounding of `a x`.
void check_solve(Trial& trial, Side side, Triangle triangle, Diagonal diagonal, std::int64_t size,
                 std::int64_t count) {
  const Matrix a = trial.draw(size, size);
  const Matrix full = a.within(triangle, 0).with_unit(diagonal, 1);
  const Matrix b = side == Side::left ? product_of(full, trial.draw(size, count))
                                      : product_of(trial.draw(count, size), full);
  const Tensor stored = trial.matrix(a.within(triangle, kNaN).with_unit(diagonal, kNaN));
  const bool is_vector = side == Side::left && count == 1;
  const Tensor x = is_vector ? trial.vector(b) : trial.matrix(b);
  const Matrix given = Matrix::of(x);
  if (is_vector) {
    blas::trsv(triangle, diagonal, stored, x);
  } else {
    blas::trsm(side, triangle, diagonal, -2, stored, x);
  }
  trial.check(given, side, is_vector ? 1 : -0.5, full, Matrix::of(x));
}

TEST_CASE("BLAS on gapped rows, from a product to a solve") {
  Trial trial(f32, padded_rows);
  const Matrix a = trial.draw(20, 9);
  const Matrix b = trial.draw(9, 11);
  const Matrix c = trial.draw(20, 11);
  const Tensor result = trial.matrix(c);
  blas::gemm(2, trial.matrix(a), trial.matrix(b), -1, result);
  trial.check(Matrix::of(result), 2, a, b, -1, c);
  check_solve(trial, Side::left, Triangle::upper, Diagonal::stored, 20, 1);
}

// The rest has too many kernels for the emulator.
TEST_SUITE_BEGIN("large");

TEST_CASE("BLAS level 1") {
  for_each_trial({{f32, dense}, {f64, every_other}, {f32, reversed}}, [](Trial& trial) {
    const Matrix x = trial.draw(1001);
    const Matrix y = trial.draw(1001);
    const Matrix one = Matrix::all(1, 1, 1);
    const Tensor u = trial.vector(x);
    const Tensor v = trial.vector(y);
    trial.check(Matrix::of(blas::dot(u, v)), Side::left, 1, x.transposed(), y);
    trial.check(Matrix::of(blas::asum(u)), Side::left, 1, Matrix::all(1, 1001, 1),
                magnitudes_of(x));
    trial.check(Matrix::all(1, 1, std::pow(value_of(blas::nrm2(u)), 2)), Side::left, 1,
                x.transposed(), x);
    const std::vector<double> sizes = magnitudes_of(x).values;
    CHECK(value_of(blas::iamax(u)) == std::ranges::max_element(sizes) - sizes.begin());

    blas::swap(u, v);
    CHECK(Matrix::of(u).values == y.values);
    CHECK(Matrix::of(v).values == x.values);
    blas::rot(u, v, 0.75, 0.5);
    trial.check(Matrix::of(u), 0.75, y, one, 0.5, x);
    trial.check(Matrix::of(v), 0.75, x, one, -0.5, y);
    blas::copy(trial.vector(x), u);
    blas::copy(trial.vector(y), v);
    blas::axpy(-1.5, u, v);
    blas::scal(3, u);
    trial.check(Matrix::of(v), -1.5, x, one, 1, y);
    trial.check(Matrix::of(u), Side::left, 3, x, one);
  });
}

TEST_CASE("BLAS norms neither overflow nor underflow") {
  for (const DType dtype : {f32, f64}) {
    const auto norm = [&](const std::vector<double>& x) {
      return value_of(blas::nrm2(upload(array_of(dtype, x))));
    };
    const int least = dtype == f32 ? -149 : -1074;
    const int most = dtype == f32 ? 125 : 1021;
    for (int exponent = least; exponent <= most; ++exponent) {
      const double unit = std::ldexp(1.0, exponent);
      CHECK_MESSAGE(norm({3 * unit, 0, -4 * unit}) == 5 * unit, "2 ** ", exponent);
    }
    CHECK(norm({std::ldexp(1.0, least), 1, std::ldexp(1.0, most)}) == std::ldexp(1.0, most));
    CHECK(norm({0, 0, 0}) == 0);
    CHECK(norm({1, -HUGE_VAL, HUGE_VAL}) == HUGE_VAL);
    CHECK(std::isnan(norm({1, kNaN, HUGE_VAL})));
  }
  CHECK(value_of(blas::iamax(upload(array_of(f32, {1, -5, 5})))) == 1);
  CHECK(value_of(blas::iamax(upload(array_of(f32, {1, 5, kNaN})))) == 2);
}

TEST_CASE("BLAS level 2") {
  for_each_trial({{f64, dense}, {f32, column_major}, {f32, every_other}}, [](Trial& trial) {
    const Matrix a = trial.draw(37, 50);
    const Matrix x = trial.draw(50);
    const Matrix y = trial.draw(37);
    const Tensor sum = trial.vector(y);
    blas::gemv(2, trial.matrix(a), trial.vector(x), -0.5, sum);
    trial.check(Matrix::of(sum), 2, a, x, -0.5, y);
    const Tensor fresh = trial.vector(Matrix::all(50, 1, kNaN));
    blas::gemv(2, blas::transposed(trial.matrix(a)), trial.vector(y), 0, fresh);
    trial.check(Matrix::of(fresh), Side::left, 2, a.transposed(), y);
    const Tensor updated = trial.matrix(a);
    blas::ger(3, trial.vector(y), trial.vector(x), updated);
    trial.check(Matrix::of(updated), 3, y, x.transposed(), 1, a);

    const Matrix square = trial.draw(50, 50);
    for_each_triangle([&](Triangle triangle, Diagonal diagonal) {
      const Matrix half = square.within(triangle, kNaN);
      const Tensor both = trial.vector(x);
      blas::symv(triangle, 2, trial.matrix(half), trial.vector(x), 3, both);
      trial.check(Matrix::of(both), 2, square.within(triangle, square.transposed()), x, 3, x);
      const Tensor product = trial.vector(x);
      blas::trmv(triangle, diagonal, trial.matrix(half.with_unit(diagonal, kNaN)), product);
      trial.check(Matrix::of(product), Side::left, 1,
                  square.within(triangle, 0).with_unit(diagonal, 1), x);
      check_solve(trial, Side::left, triangle, diagonal, 50, 1);
    });
  });
}

TEST_CASE("BLAS level 3") {
  for_each_trial({{f32, dense}, {f64, column_major}, {f32, reversed}}, [](Trial& trial) {
    const Matrix a = trial.draw(50, 37);
    const Matrix b = trial.draw(37, 50);
    const Matrix c = trial.draw(50, 50);
    const Tensor sum = trial.matrix(c);
    blas::gemm(2, trial.matrix(a), trial.matrix(b), -0.5, sum);
    trial.check(Matrix::of(sum), 2, a, b, -0.5, c);
    const Tensor fresh = trial.matrix(Matrix::all(50, 50, kNaN));
    blas::gemm(2, blas::transposed(trial.matrix(b)), trial.matrix(b), 0, fresh);
    trial.check(Matrix::of(fresh), Side::left, 2, b.transposed(), b);

    for_each_triangle([&](Triangle triangle, Diagonal diagonal) {
      const Matrix half = c.within(triangle, kNaN);
      const double beta = diagonal == Diagonal::unit ? 0 : 3;
      const Tensor gram =
          trial.matrix((beta == 0 ? Matrix::all(50, 50, kNaN) : c).within(triangle, 7));
      blas::syrk(triangle, 2, trial.matrix(a), beta, gram);
      const Matrix result = Matrix::of(gram);
      CHECK(result.values == result.within(triangle, 7).values);
      trial.check(result.within(triangle, result.transposed()), 2, a, a.transposed(), beta,
                  c.within(triangle, c.transposed()));

      for (const Side side : {Side::left, Side::right}) {
        CAPTURE(side);
        const Matrix& other = side == Side::left ? a : b;
        const Tensor both = trial.matrix(other);
        blas::symm(side, triangle, 2, trial.matrix(half), trial.matrix(other), beta, both);
        trial.check(Matrix::of(both), side, 2, c.within(triangle, c.transposed()), other, beta,
                    other);
        const Tensor product = trial.matrix(other);
        blas::trmm(side, triangle, diagonal, 2, trial.matrix(half.with_unit(diagonal, kNaN)),
                   product);
        trial.check(Matrix::of(product), side, 2, c.within(triangle, 0).with_unit(diagonal, 1),
                    other);
        check_solve(trial, side, triangle, diagonal, 50, 12);
      }
    });
  });
}

TEST_CASE("BLAS solves of many blocks, of whole blocks and of part of one") {
  Trial trial(f64, dense);
  for (const std::int64_t size : {1, 16, 17, 64, 300}) {
    CAPTURE(size);
    check_solve(trial, Side::left, Triangle::lower, Diagonal::stored, size, 1);
    check_solve(trial, Side::left, Triangle::upper, Diagonal::unit, size, 40);
  }
}

TEST_CASE("BLAS with coefficients of 0, and with nothing to do") {
  Trial trial(f32, dense);
  const Matrix c = trial.draw(3, 3);
  const Tensor spoilt = trial.matrix(Matrix::all(3, 3, kNaN));
  const Tensor result = trial.matrix(c);
  blas::gemm(0, spoilt, spoilt, 2, result);
  blas::gemm(kNaN, trial.matrix(trial.draw(3, 0)), trial.matrix(trial.draw(0, 3)), 0.25, result);
  blas::syrk(Triangle::lower, 0, spoilt, 1, result);
  blas::syrk(Triangle::upper, 1, trial.matrix(trial.draw(3, 0)), 1, result);
  trial.check(Matrix::of(result), 0, c, c, 0.5, c);
  blas::trsm(Side::left, Triangle::lower, Diagonal::stored, 0, trial.matrix(c), spoilt);
  CHECK(Matrix::of(spoilt).values == Matrix::all(3, 3, 0).values);

  const Tensor none = trial.vector(trial.draw(0));
  blas::axpy(2, none, none);
  blas::trsv(Triangle::lower, Diagonal::unit, trial.matrix(trial.draw(0, 0)), none);
  CHECK(value_of(blas::nrm2(none)) == 0);
  CHECK(value_of(blas::iamax(none)) == 0);
}

TEST_CASE("BLAS on parts of one matrix") {
  Trial trial(f64, dense);
  const Matrix a = trial.draw(9, 11);
  const Tensor whole = trial.matrix(a);
  const auto column = [&](std::int64_t j) { return whole.as_strided({9}, {11}, j); };
  blas::swap(column(1), column(10));
  const Matrix swapped(9, 11, [&](auto i, auto j) { return a(i, j == 1 || j == 10 ? 11 - j : j); });
  CHECK(Matrix::of(whole).values == swapped.values);

  // The rows of `a[:, ::3]` are no multiple of 3 apart, and those of the factors lie among them.
  const Tensor target = whole.as_strided({9, 4}, {11, 3});
  const Tensor left = whole.as_strided({9, 2}, {11, 1}, 1);
  const Tensor right = whole.as_strided({2, 4}, {11, 1});
  const std::array before = {Matrix::of(left), Matrix::of(right), Matrix::of(target)};
  blas::gemm(-1, left, right, 1, target);
  trial.check(Matrix::of(target), -1, before[0], before[1], 1, before[2]);
  const Matrix after = Matrix::of(whole);
  const Matrix rest(9, 11,
                    [&](auto i, auto j) { return j % 3 == 0 ? swapped(i, j) : after(i, j); });
  CHECK(rest.values == swapped.values);
}

TEST_CASE("BLAS compiles nothing for a nearby size, and runs on the caller's stream") {
  Trial trial(f32, dense);
  const Stream stream(device_under_test());
  const auto variants_after = [&](std::int64_t size) {
    const Matrix a = trial.draw(size, size);
    const Tensor square = trial.matrix(a);
    const Tensor x = trial.vector(trial.draw(size));
    const Tensor result = trial.matrix(a);
    device_under_test().synchronize();
    blas::scal(2, x, stream);
    blas::trmv(Triangle::lower, Diagonal::unit, square, x, stream);
    blas::gemm(1, square, square, 1, result, stream);
    stream.synchronize();
    trial.check(Matrix::of(result), 1, a, a, 1, a);
    return statistics().variants;
  };
  const std::int64_t variants = variants_after(101);
  CHECK(variants_after(103) == variants);
}

TEST_CASE("BLAS refuses what it cannot do, before it writes") {
  const Tensor a = upload(filled(f32, {2, 3}, 1));
  const Tensor x = upload(filled(f32, {3}, 1));
  const Tensor halves = upload(filled(f16, {3}, 1));
  check_fails(ErrorKind::shape,
              "blas::gemv(a: f32[2, 3], x: f32[3], y: f32[3]): the shapes must be a[M, N], x[N], "
              "y[M]",
              [&] { blas::gemv(0, a, x, 0, x); });
  check_fails(ErrorKind::shape, "a[N, N]",
              [&] { blas::trsv(Triangle::lower, Diagonal::unit, a, x); });
  check_fails(ErrorKind::shape, "x[N]", [&] { blas::asum(a); });
  check_fails(ErrorKind::shape, "it takes a matrix", [&] { blas::transposed(x); });
  check_fails(ErrorKind::dtype, "all be f32, or all f64", [&] { blas::nrm2(halves); });
  check_fails(ErrorKind::dtype, "all be f32, or all f64", [&] { blas::copy(halves, x); });
  check_fails(ErrorKind::argument, "strides [0] make it overlap",
              [&] { blas::scal(2, x.as_strided({3}, {0})); });
  check_fails(ErrorKind::argument, "strides [1, 1] make it overlap",
              [&] { blas::ger(1, x, x, a.as_strided({3, 3}, {1, 1})); });
  check_fails(ErrorKind::argument, "but the stream is on emu:sm_86",
              [&] { blas::scal(2, x, Stream(Device("emu:sm_86"))); });
  CHECK(Matrix::of(x).values == Matrix::all(3, 1, 1).values);
}

TEST_SUITE_END();

}  // namespace
}  // namespace kiln::test
