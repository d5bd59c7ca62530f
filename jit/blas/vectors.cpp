// Level 1.
#include <cmath>

#include "jit/blas/operands.hpp"
#include "jit/blas/routine.hpp"
#include "kiln/blas.hpp"

namespace kiln::blas {
namespace {

// Blue's method: large, middling and small elements are summed apart, each scaled by a power of two
// so that no square leaves the range of the dtype. It takes one pass.
Expr euclidean_norm(const Expr& x) {
  const double limit = std::ldexp(1.0, x.dtype() == f32 ? 44 : 320);
  const auto norm_of = [&](const Expr& belongs, double scale) {
    const Expr scaled = where(belongs, x, 0.0) * scale;
    return sqrt(sum(scaled * scaled)) / scale;
  };
  const Expr is_large = abs(x) > limit;
  const Expr is_small = abs(x) < 1 / limit;
  const Expr large = norm_of(is_large, 1 / (limit * limit));
  const Expr middling = norm_of(~(is_large | is_small), 1);
  const Expr small = norm_of(is_small, limit * limit);

  // Beside a large element, the small ones are lost in the rounding.
  const Expr outer = where(large > 0, large, small);
  const Expr most = maximum(outer, middling);
  const Expr ratio = minimum(outer, middling) / most;
  return where(most == 0, most, most * sqrt(1 + ratio * ratio));
}

}  // namespace

void axpy(double alpha, const Tensor& x, const Tensor& y, const OptionalStream& stream) {
  static const Routine routine(
      {"", "N", "N"}, [](const Expr& a, const Expr& u, const Expr& v) { return a * u + v; });
  const Stream used = checked("axpy", {{"x", x, "N"}, {"y", y, "N", Use::written}}, stream);
  if (alpha != 0) {
    routine.update(used, {alpha, x, y}, {y});
  }
}

void scal(double alpha, const Tensor& x, const OptionalStream& stream) {
  static const Routine routine({"", "N"}, [](const Expr& a, const Expr& u) { return a * u; });
  routine.update(checked("scal", {{"x", x, "N", Use::written}}, stream), {alpha, x}, {x});
}

void copy(const Tensor& x, const Tensor& y, const OptionalStream& stream) {
  static const Routine routine({"N"}, [](const Expr& u) { return u; });
  routine.update(checked("copy", {{"x", x, "N"}, {"y", y, "N", Use::written}}, stream), {x}, {y});
}

// NOLINTNEXTLINE(bugprone-exception-escape): this is BLAS's swap, not the standard library's.
void swap(const Tensor& x, const Tensor& y, const OptionalStream& stream) {
  static const Routine routine({"N", "N"},
                               [](const Expr& u, const Expr& v) { return std::array{v, u}; });
  const Stream used =
      checked("swap", {{"x", x, "N", Use::written}, {"y", y, "N", Use::written}}, stream);
  routine.update(used, {x, y}, {x, y});
}

void rot(const Tensor& x, const Tensor& y, double c, double s, const OptionalStream& stream) {
  static const Routine routine(
      {"N", "N", "", ""}, [](const Expr& u, const Expr& v, const Expr& cosine, const Expr& sine) {
        return std::array{cosine * u + sine * v, cosine * v - sine * u};
      });
  const Stream used =
      checked("rot", {{"x", x, "N", Use::written}, {"y", y, "N", Use::written}}, stream);
  routine.update(used, {x, y, c, s}, {x, y});
}

Tensor dot(const Tensor& x, const Tensor& y, const OptionalStream& stream) {
  static const Routine routine({"N", "N"}, [](const Expr& u, const Expr& v) { return sum(u * v); });
  return routine.call(checked("dot", {{"x", x, "N"}, {"y", y, "N"}}, stream), {x, y});
}

Tensor nrm2(const Tensor& x, const OptionalStream& stream) {
  static const Routine routine({"N"}, euclidean_norm);
  return routine.call(checked("nrm2", {{"x", x, "N"}}, stream), {x});
}

Tensor asum(const Tensor& x, const OptionalStream& stream) {
  static const Routine routine({"N"}, [](const Expr& u) { return sum(abs(u)); });
  return routine.call(checked("asum", {{"x", x, "N"}}, stream), {x});
}

Tensor iamax(const Tensor& x, const OptionalStream& stream) {
  static const Routine routine({"N"}, [](const Expr& u) { return argmax(abs(u)); });
  static const Routine nothing({}, [] { return zeros({}, i64); });
  const Stream used = checked("iamax", {{"x", x, "N"}}, stream);
  return x.size() == 0 ? nothing.call(used, {}) : routine.call(used, {x});
}

}  // namespace kiln::blas
