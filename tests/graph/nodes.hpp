// Shorthand for building nodes by hand, right or wrong.
#pragma once

#include "ir/graph.hpp"

namespace kiln::ir {

inline NodePtr input(DType dtype, Indices shape, std::string name = "x") {
  return make_node(Input{std::move(name)}, dtype, std::move(shape));
}

inline NodePtr constant(DType dtype, double value) {
  return make_node(Constant{Scalar::from_double(dtype, value)}, dtype, {});
}

/// A node of the first operand's dtype.
inline NodePtr derived(Op op, Indices shape, const std::vector<NodePtr>& operands) {
  return make_node(std::move(op), operands[0]->dtype, std::move(shape), operands);
}

/// An elementwise node of the first operand's type.
inline NodePtr mapped(ElementOp op, const std::vector<NodePtr>& operands) {
  return derived(Elementwise{op}, operands[0]->shape, operands);
}

inline NodePtr converted(const NodePtr& x, DType dtype, ElementOp op = ElementOp::cast) {
  return make_node(Elementwise{op}, dtype, x->shape, {x});
}

}  // namespace kiln::ir
