// Matrix products. The sum is rounded before it is reshaped, so that the rounding has the shape of
// the MatMul and can join its kernel.
#include "ops/products.hpp"

#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/promotion.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using namespace ops;
using ir::Index;
using ir::Indices;

namespace {

// The low bits of a sum of products depend only on those of the factors, so any integer can go
// through a signed one that is as wide as its result.
DType factor_dtype(DType common, DType result) {
  if (is_float(common)) {
    return result == f64 ? f64 : common;
  }
  if (dtype_bits(common) == 64 || dtype_bits(result) == 64) {
    return i64;
  }
  return common == i8 || common == boolean ? i8 : i32;
}

DType sum_dtype(DType factor) {
  return factor == i8 ? i32 : working_dtype(factor);
}

DType default_result(DType common) {
  return common == i8 || common == f8e4m3 || common == f8e5m2 ? sum_dtype(common) : common;
}

Indices joined(Indices front, const Indices& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Indices all_but_last(const Expr& x, int count) {
  return {shape_of(x).begin(), shape_of(x).end() - std::min(count, x.rank())};
}

void require_axes(const Expr& a, const Expr& b) {
  if (a.rank() == 0 || b.rank() == 0) {
    reject(ErrorKind::shape, "each operand needs at least one axis");
  }
}

// `x`, with all its leading axes as one.
Expr as_rows(const Expr& x) {
  return reshaped(x, {ir::product(all_but_last(x, 1)), shape_of(x).back()});
}

// A vector on the right of a product is one column.
Expr as_columns(const Expr& x) {
  return x.rank() == 1 ? reshaped(x, {shape_of(x)[0], 1}) : x;
}

// The axis that the right operand of a product gives its result, unless it is a vector.
Indices width_of(const Expr& b) {
  return b.rank() == 1 ? Indices() : Indices{shape_of(b).back()};
}

// `bias`, which broadcasts to `shape`, made ready to meet `sum`, which has those elements in rows.
Expr bias_for(const Expr& bias, const Indices& shape, const Expr& sum) {
  if (bias.rank() <= 1 && !shape.empty() && shape.back() == shape_of(sum).back()) {
    return bias.rank() == 0 ? bias : stretched(bias, shape_of(sum));
  }
  return reshaped(stretched(bias, shape), shape_of(sum));
}

}  // namespace

Precision::Precision(const std::vector<Expr>& factors, const MatmulOptions& options)
    : common_(common_dtype(factors)),
      result_(options.out_dtype.value_or(default_result(common_))),
      tf32_(options.tf32) {
  if (tf32_ && factor_dtype(common_, result_) != f32) {
    reject(ErrorKind::dtype, "tf32 is for products in f32, and this one is in {}",
           dtype_name(is_float(common_) && result_ == f64 ? f64 : common_));
  }
}

Expr Precision::factor(const Expr& x) const {
  return cast(cast(x, common_), factor_dtype(common_, result_));
}

Expr Precision::term(const Expr& x) const {
  return cast(x, sum_dtype(factor_dtype(common_, result_)));
}

Expr Precision::rounded(const Expr& sum) const {
  return cast(sum, result_);
}

Expr Precision::multiplied(const Expr& a, const Expr& b) const {
  const Index& height = shape_of(a)[a.rank() - 2];
  const Index& depth = shape_of(a).back();
  const Index& other_depth = shape_of(b)[b.rank() - 2];
  const Index& width = shape_of(b).back();
  if (!may_match(depth, other_depth)) {
    reject(ErrorKind::shape, "the inner sizes {} and {} differ", depth.to_string(),
           other_depth.to_string());
  }
  const Indices batch = broadcast_shapes(all_but_last(a, 2), all_but_last(b, 2));
  const bool are_alike = a.dtype() == b.dtype();
  const Expr left = are_alike ? a : term(a);
  const Expr right = matched(are_alike ? b : term(b), resized(shape_of(b), b.rank() - 2, depth));
  return make(ir::MatMul{tf32_}, sum_dtype(left.dtype()), joined(batch, {height, width}),
              {stretched(left, joined(batch, {height, depth})),
               stretched(right, joined(batch, {depth, width}))});
}

Expr matmul(const Operand& a, const Operand& b, const MatmulOptions& options) {
  const Call call("matmul", a, b);
  require_axes(a, b);
  const Precision precision({a, b}, options);
  const bool is_one_matrix = a.rank() == 1 || b.rank() <= 2;
  const Expr left = precision.factor(a);
  const Expr sum =
      precision.multiplied(is_one_matrix ? as_rows(left) : left, as_columns(precision.factor(b)));
  const Indices leading =
      b.rank() <= 2 ? all_but_last(a, 1) : all_but_last(sum, a.rank() == 1 ? 2 : 1);
  return reshaped(precision.rounded(sum), joined(leading, width_of(b)));
}

Expr linear(const Operand& x, const Operand& weight, const OptionalOperand& bias,
            const MatmulOptions& options) {
  const Call call("linear", x, weight, bias);
  require_axes(x, weight);
  if (weight.rank() > 2) {
    reject(ErrorKind::shape, "the weight must have one axis or two");
  }
  const Precision precision({x, weight}, options);
  const Expr columns = transpose(precision.factor(weight));
  const Indices shape = joined(all_but_last(x, 1), width_of(columns));
  Expr sum = precision.multiplied(as_rows(precision.factor(x)), as_columns(columns));
  if (bias) {
    if (is_float(arithmetic_dtype(*bias)) && !is_float(sum.dtype())) {
      reject(ErrorKind::dtype, "a product of integers takes only an integer bias");
    }
    sum = sum + bias_for(precision.term(*bias), shape, sum);
  }
  return reshaped(precision.rounded(sum), shape);
}

Expr dot(const Operand& a, const Operand& b, const MatmulOptions& options) {
  const Call call("dot", a, b);
  if (a.rank() == 0 || b.rank() == 0) {
    const Expr product = a * b;
    return cast(product, options.out_dtype.value_or(product.dtype()));
  }
  if (b.rank() <= 2) {
    return matmul(a, b, options);
  }
  // Every matrix of `b` meets every row of `a`, so they stand side by side as one.
  const Expr stacked = swapaxes(b, -1, -2);
  const Expr product = matmul(a, transpose(as_rows(stacked)), options);
  return reshaped(product, joined(all_but_last(a, 1), all_but_last(stacked, 1)));
}

Expr outer(const Operand& a, const Operand& b) {
  const Call call("outer", a, b);
  return as_columns(flattened(a)) * flattened(b);
}

}  // namespace kiln
