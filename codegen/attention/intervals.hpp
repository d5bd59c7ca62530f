// Interval arithmetic on a body's integer and bool steps, done by the kernel as it runs.
#pragma once

#include <optional>
#include <vector>

#include "codegen/schedule/point.hpp"

namespace kiln::codegen::attention {

/// What a step may be. An integer's ends are i64, and mean nothing unless `known` is true. A bool's
/// are bool and always hold: `low` says that it is always true, and `high` that it may be.
struct Interval {
  Value low;
  Value high;
  Value known;
};

/// An axis, and the i64 positions between which it moves, both included.
struct Sweep {
  ir::Axis axis;
  Value first;
  Value last;
};

class Intervals {
 public:
  /// `point` gives the steps that don't move, and the other axes' positions.
  Intervals(KernelWriter& writer, Point& point, std::vector<Sweep> sweeps);

  Interval of(int step);

 private:
  Interval compute(const Step& step);
  Interval of_index(const ir::Index& index);
  Interval of_atom(const ir::AtomPtr& atom);
  Interval of_element(const Step& step);
  Interval of_logic(const Step& step, const std::vector<Interval>& operands);
  Interval arithmetic(ir::ElementOp op, const Interval& a, const Interval& b);
  Interval divided(ir::ElementOp op, const Interval& a, const Interval& b);
  Interval compared(ir::ElementOp op, const Interval& a, const Interval& b);
  Interval chosen(const Interval& condition, const Interval& a, const Interval& b);
  Interval exactly(Value value);
  Interval anything(DType dtype);
  Interval checked(Interval interval, DType dtype);
  bool moves(const ir::Index& index) const;

  KernelWriter& writer_;
  Builder& builder_;
  Point& point_;
  std::vector<Sweep> sweeps_;
  std::vector<bool> moves_;
  std::vector<std::optional<Interval>> found_;
};

}  // namespace kiln::codegen::attention
