#pragma once

#include <functional>
#include <vector>

#include "codegen/schedule/point.hpp"

namespace kiln::codegen {

/// What has been combined so far: a value, and for argmax and argmin its position too. Each part is
/// a 32 or 64-bit scalar or vector.
using Partial = std::vector<Value>;

/// The arithmetic of one reduce or scan step. Combining is commutative to the bit.
class Reducer {
 public:
  Reducer(KernelWriter& writer, int step);

  int step() const { return number_; }
  /// The step whose values are combined.
  int input() const { return step_.operands[0]; }

  Partial identity(int lanes) const;

  /// The input at `point`, or the identity where it is masked. It has the point's lanes, unless
  /// they are `folded`, which needs a scalar mask.
  Partial read(Point& point, bool folded = false) const;

  Partial combine(const Partial& a, const Partial& b) const;
  /// Combines as a balanced tree, which is quicker and rounds less than a chain.
  Partial combine_all(std::vector<Partial> partials) const;
  /// Combines the lanes into scalars.
  Partial fold_lanes(Partial partial) const;

  /// `a` where `condition` is true or empty, and `b` elsewhere.
  Partial where(Value condition, const Partial& a, const Partial& b) const;

  /// The step's value.
  Value result(const Partial& partial) const;

 private:
  Builder& builder_;
  IndexEmitter& indices_;
  int number_;
  const Step& step_;
  DType input_dtype_;
};

/// Applies `function` to each part.
Partial map_parts(const Partial& partial, const std::function<Value(Value)>& function);

/// A Partial that a loop can change.
class Accumulator {
 public:
  Accumulator(Builder& builder, const Partial& initial);

  Partial read() const;
  void assign(const Partial& partial) const;

 private:
  Builder& builder_;
  Partial variables_;
};

/// The dtypes of the parts of a step's Partial, in a kernel whose indices are `index_dtype`.
std::vector<DType> partial_dtypes(const Body& body, int step, DType index_dtype);

}  // namespace kiln::codegen
