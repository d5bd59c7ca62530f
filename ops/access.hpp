#pragma once

#include "ir/graph.hpp"
#include "kiln/expr.hpp"

namespace kiln::ops {

/// Moves between the public handles and the IR behind them.
struct Access {
  static Expr wrap(ir::NodePtr node) { return Expr(std::move(node)); }
  static const ir::NodePtr& node(const Expr& expr) { return expr.node_; }
};

}  // namespace kiln::ops
