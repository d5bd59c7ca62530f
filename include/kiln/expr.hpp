#pragma once

#include <memory>

#include "kiln/dtype.hpp"
#include "kiln/export.h"

namespace kiln {

namespace ir {
struct Node;
}
namespace ops {
struct Access;
}

class Tensor;

/// A value in a program that is being traced. It holds no data and computes nothing.
class KILN_API Expr {
 public:
  /// Stands for `tensor`, which the expression keeps alive.
  Expr(const Tensor& tensor);

  DType dtype() const;
  int rank() const;

 private:
  friend struct ops::Access;
  explicit Expr(std::shared_ptr<const ir::Node> node) : node_(std::move(node)) {}

  std::shared_ptr<const ir::Node> node_;
};

}  // namespace kiln
