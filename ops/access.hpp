#pragma once

#include <source_location>

#include "ir/graph.hpp"
#include "kiln/expr.hpp"

namespace kiln::ops {

/// Moves between the public handles and the IR behind them.
struct Access {
  static Expr wrap(ir::NodePtr node, ir::NodePtr number = {}) {
    return Expr(std::move(node), std::move(number));
  }
  static const ir::NodePtr& node(const Expr& expr) { return expr.node_; }
  static const ir::NodePtr& number(const Expr& expr) { return expr.number_; }
  static std::source_location location(const Operand& operand) { return operand.where_; }

  static Dim dim(const ir::Index& index);
  static ir::Index index(const Dim& dim);
  static ir::Indices indices(const Dims& dims);
};

}  // namespace kiln::ops
