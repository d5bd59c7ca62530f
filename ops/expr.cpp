#include "kiln/expr.hpp"

#include <limits>

#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/number.hpp"
#include "ops/shapes.hpp"

namespace kiln {

using ops::Access;

namespace {

Expr number_of(Scalar value) {
  return ops::number(Access::node(ops::constant(value)));
}

ir::Index divisor_of(const Dim& dim) {
  if (dim.constant() == 0) {
    fail(ErrorKind::argument, "a dimension is divided by zero");
  }
  return Access::index(dim);
}

}  // namespace

Dim Access::dim(const ir::Index& index) {
  Dim dim = index.offset();
  if (!index.constant()) {
    check_formula(index);
    dim.formula_ = std::make_shared<const ir::Index>(index);
  }
  return dim;
}

ir::Index Access::index(const Dim& dim) {
  return dim.formula_ ? *dim.formula_ : ir::Index(dim.constant_);
}

ir::Indices Access::indices(const Dims& dims) {
  ir::Indices indices;
  for (const Dim& dim : dims) {
    indices.push_back(index(dim));
  }
  return indices;
}

std::optional<std::int64_t> Dim::constant() const {
  return formula_ ? std::nullopt : std::optional(constant_);
}

Dim operator+(const Dim& a, const Dim& b) {
  return Access::dim(Access::index(a) + Access::index(b));
}

Dim operator-(const Dim& a, const Dim& b) {
  return Access::dim(Access::index(a) - Access::index(b));
}

Dim operator-(const Dim& a) {
  return Access::dim(-Access::index(a));
}

Dim operator*(const Dim& a, const Dim& b) {
  return Access::dim(Access::index(a) * Access::index(b));
}

Dim operator/(const Dim& a, const Dim& b) {
  return Access::dim(ir::floor_div(Access::index(a), divisor_of(b)));
}

Dim operator%(const Dim& a, const Dim& b) {
  return Access::dim(ir::floor_mod(Access::index(a), divisor_of(b)));
}

DType Expr::dtype() const {
  return node_->dtype;
}

int Expr::rank() const {
  return node_->rank();
}

Dims Expr::shape() const {
  Dims dims;
  for (const ir::Index& size : node_->shape) {
    dims.push_back(Access::dim(size));
  }
  return dims;
}

Dim Expr::shape(int axis, std::source_location where) const {
  const Operand self(*this, where);
  const ops::Call call("shape", self);
  return Access::dim(node_->shape[ops::resolve_axis(axis, rank())]);
}

Dim Expr::size() const {
  return Access::dim(node_->size());
}

Operand::Operand(const Dim& dim, Location where)
    : Expr(ops::number(Access::index(dim))), where_(where) {}

Expr Operand::literal(bool value) {
  return number_of(Scalar::from_integer(boolean, value ? 1 : 0));
}

Expr Operand::literal(std::int64_t value) {
  return number_of(Scalar::from_integer(i64, value));
}

Expr Operand::literal(std::uint64_t value) {
  const bool fits_i64 = value <= std::numeric_limits<std::int64_t>::max();
  return number_of({fits_i64 ? i64 : u64, value});
}

Expr Operand::literal(double value) {
  return number_of(Scalar::from_double(f64, value));
}

}  // namespace kiln
