#include "kiln/expr.hpp"

#include "ir/graph.hpp"

namespace kiln {

DType Expr::dtype() const {
  return node_->dtype;
}

int Expr::rank() const {
  return node_->rank();
}

}  // namespace kiln
