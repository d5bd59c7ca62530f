// What the matrix products share.
#pragma once

#include <vector>

#include "kiln/ops.hpp"

namespace kiln::ops {

/// How a sum of products is worked out, given what is multiplied.
class Precision {
 public:
  Precision(const std::vector<Expr>& factors, const MatmulOptions& options);

  /// `x` in the dtype of a MatMul's operands.
  Expr factor(const Expr& x) const;
  /// `x` in the dtype of a MatMul's result.
  Expr term(const Expr& x) const;
  /// The result, from the sum.
  Expr rounded(const Expr& sum) const;

  /// The sums of products of `[..., M, K]` and `[..., K, N]`, whose leading axes broadcast. Each is
  /// a `factor` or a `term`.
  Expr multiplied(const Expr& a, const Expr& b) const;

 private:
  DType common_;
  DType result_;
  bool tf32_;
};

}  // namespace kiln::ops
