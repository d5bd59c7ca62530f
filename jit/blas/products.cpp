// Levels 2 and 3, but for the solvers.
#include "jit/blas/operands.hpp"
#include "jit/blas/routine.hpp"
#include "kiln/blas.hpp"

namespace kiln::blas {
namespace {

using Exprs = std::span<const Expr>;

// `target = alpha * product + beta * target`, for some product of factors. As BLAS requires, a
// coefficient of 0 keeps what it multiplies out of the result, NaN included.
class Accumulation {
 public:
  Accumulation(const Signature& factors, std::string_view target, Expr (*product)(Exprs))
      : overwrite_(factors, [product](Exprs in) { return in.back() * product(in); }),
        add_(joined(factors, {"", "", target}), [product](Exprs in) {
          const Exprs rest = in.last(3);
          return rest[0] * product(in) + rest[1] * rest[2];
        }) {}

  void operator()(const Stream& stream, double alpha, std::vector<Argument> factors, double beta,
                  const Tensor& target) const {
    if (alpha == 0) {
      return rescale(stream, beta, target);
    }
    factors.emplace_back(alpha);
    if (beta == 0) {
      return overwrite_.update(stream, factors, {target});
    }
    factors.emplace_back(beta);
    factors.emplace_back(target);
    add_.update(stream, factors, {target});
  }

 private:
  static Signature joined(Signature front, const Signature& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
  }

  Routine overwrite_;
  Routine add_;
};

// How far below the diagonal each element of a square matrix is.
Expr depth_in(const Expr& a) {
  const Expr positions = arange(a.shape(0));
  return expand_dims(positions, 1) - positions;
}

// Whether each element is in the triangle, which includes the diagonal.
Expr is_inside(const Expr& a, const Expr& is_upper) {
  const Expr depth = depth_in(a);
  return where(is_upper, depth <= 0, depth >= 0);
}

Expr mirrored(const Expr& lower) {
  return where(depth_in(lower) >= 0, lower, transpose(lower));
}

Expr with_diagonal(const Expr& a, const Expr& is_unit) {
  return where(is_unit & (depth_in(a) == 0), 1.0, a);
}

// A symmetric matrix is its own transpose, so one program serves both triangles.
Tensor lower_of(const Tensor& symmetric, Triangle triangle) {
  return triangle == Triangle::lower ? symmetric : transposed(symmetric);
}

void multiply_on(Side side, double alpha, const Tensor& square, const Tensor& b, double beta,
                 const Tensor& c, const Stream& stream) {
  const bool is_left = side == Side::left;
  gemm(alpha, is_left ? square : b, is_left ? b : square, beta, c, stream);
}

// A sum of no terms is 0, whatever it is multiplied by.
double unless_empty(double alpha, const Tensor& a) {
  return a.size() == 0 ? 0 : alpha;
}

}  // namespace

void gemv(double alpha, const Tensor& a, const Tensor& x, double beta, const Tensor& y,
          const OptionalStream& stream) {
  static const Accumulation accumulate({"MN", "N"}, "M",
                                       [](Exprs in) { return sum(in[0] * in[1], 1); });
  const Stream used =
      checked("gemv", {{"a", a, "MN"}, {"x", x, "N"}, {"y", y, "M", Use::written}}, stream);
  accumulate(used, unless_empty(alpha, a), {a, x}, beta, y);
}

void ger(double alpha, const Tensor& x, const Tensor& y, const Tensor& a,
         const OptionalStream& stream) {
  static const Accumulation accumulate({"M", "N"}, "MN",
                                       [](Exprs in) { return outer(in[0], in[1]); });
  const Stream used =
      checked("ger", {{"x", x, "M"}, {"y", y, "N"}, {"a", a, "MN", Use::written}}, stream);
  if (is_column_major(a)) {
    accumulate(used, alpha, {y, x}, 1, transposed(a));
  } else {
    accumulate(used, alpha, {x, y}, 1, a);
  }
}

void symv(Triangle triangle, double alpha, const Tensor& a, const Tensor& x, double beta,
          const Tensor& y, const OptionalStream& stream) {
  static const Accumulation accumulate({"NN", "N"}, "N",
                                       [](Exprs in) { return sum(mirrored(in[0]) * in[1], 1); });
  const Stream used =
      checked("symv", {{"a", a, "NN"}, {"x", x, "N"}, {"y", y, "N", Use::written}}, stream);
  accumulate(used, alpha, {lower_of(a, triangle), x}, beta, y);
}

void trmv(Triangle triangle, Diagonal diagonal, const Tensor& a, const Tensor& x,
          const OptionalStream& stream) {
  static const Routine routine(
      {"NN", "N"}, [](const Expr& m, const Expr& v, const Expr& is_upper, const Expr& is_unit) {
        return sum(where(is_inside(m, is_upper), with_diagonal(m, is_unit) * v, 0.0), 1);
      });
  const Stream used = checked("trmv", {{"a", a, "NN"}, {"x", x, "N", Use::written}}, stream);
  routine.update(used, {a, x, triangle == Triangle::upper, diagonal == Diagonal::unit}, {x});
}

void gemm(double alpha, const Tensor& a, const Tensor& b, double beta, const Tensor& c,
          const OptionalStream& stream) {
  static const Accumulation accumulate({"MK", "KN"}, "MN",
                                       [](Exprs in) { return matmul(in[0], in[1]); });
  const Stream used =
      checked("gemm", {{"a", a, "MK"}, {"b", b, "KN"}, {"c", c, "MN", Use::written}}, stream);
  if (is_column_major(c)) {
    accumulate(used, unless_empty(alpha, a), {transposed(b), transposed(a)}, beta, transposed(c));
  } else {
    accumulate(used, unless_empty(alpha, a), {a, b}, beta, c);
  }
}

void symm(Side side, Triangle triangle, double alpha, const Tensor& a, const Tensor& b, double beta,
          const Tensor& c, const OptionalStream& stream) {
  static const Routine filled({"NN"}, mirrored);
  const Stream used = checked(
      "symm",
      {{"a", a, side == Side::left ? "MM" : "NN"}, {"b", b, "MN"}, {"c", c, "MN", Use::written}},
      stream);
  multiply_on(side, alpha, filled.call(used, {lower_of(a, triangle)}), b, beta, c, used);
}

void syrk(Triangle triangle, double alpha, const Tensor& a, double beta, const Tensor& c,
          const OptionalStream& stream) {
  static const Routine routine({"NK", "NN"}, [](const Expr& m, const Expr& old, const Expr& scale,
                                                const Expr& keep, const Expr& is_upper) {
    const Expr added = where(scale == 0, 0.0, scale * matmul(m, transpose(m)));
    return where(is_inside(old, is_upper), added + where(keep == 0, 0.0, keep * old), old);
  });
  const Stream used = checked("syrk", {{"a", a, "NK"}, {"c", c, "NN", Use::written}}, stream);
  const bool turns = is_column_major(c);
  const Tensor target = turns ? transposed(c) : c;
  const bool is_upper = (turns ? opposite(triangle) : triangle) == Triangle::upper;
  routine.update(used, {a, target, unless_empty(alpha, a), beta, is_upper}, {target});
}

void trmm(Side side, Triangle triangle, Diagonal diagonal, double alpha, const Tensor& a,
          const Tensor& b, const OptionalStream& stream) {
  static const Routine filled({"NN"}, [](const Expr& m, const Expr& is_upper, const Expr& is_unit) {
    return where(is_inside(m, is_upper), with_diagonal(m, is_unit), 0.0);
  });
  const Stream used = checked(
      "trmm", {{"a", a, side == Side::left ? "MM" : "NN"}, {"b", b, "MN", Use::written}}, stream);
  const Tensor square =
      filled.call(used, {a, triangle == Triangle::upper, diagonal == Diagonal::unit});
  multiply_on(side, alpha, square, b, 0, b, used);
}

}  // namespace kiln::blas
