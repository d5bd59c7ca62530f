#pragma once

#include <vector>

#include "codegen/schedule/kernel_writer.hpp"

namespace kiln::codegen {

/// The body at one place of its iteration space, or at one vector of places. It emits each step
/// when it is first asked for, and remembers it.
class Point {
 public:
  /// `position` has an index for each of the body's rows and then columns, and holds the lane
  /// variable of `lanes`. Where `mask`, a scalar or a vector, is false, no memory is touched.
  Point(KernelWriter& writer, ir::Indices position, int lanes, Value mask = {});

  int lanes() const { return lanes_; }
  Value mask() const { return mask_; }
  const std::vector<Step>& steps() const { return writer_.body().steps; }

  /// One of the body's indices, here.
  ir::Index locate(const ir::Index& index) const;

  /// A scalar if it is the same in every lane.
  Value value(int step);

  /// Supplies a step's value. The schedule must do so for each reduce and scan before it is needed.
  void set(int step, Value value) { values_[step] = value; }

  /// Emits the loads that `step` is sure to need. Doing that for several points before computing
  /// any of them keeps more bytes in flight.
  void preload(int step);

  /// Emits all that `store` needs. Every store of a point is prepared before the first is made,
  /// since one may overwrite what another reads.
  void prepare(const Store& store);
  void write(const Store& store, Value extra_mask = {});

  /// Forgets what was computed from 16-bit and smaller vectors, so that those are what a thread
  /// holds until the next pass: they take half the registers.
  void keep_packed();

 private:
  Value compute(const Step& step);
  Value mask_of(int mask_step);
  Value test(const ir::Index& index);
  Value check(const Step& step);
  Value choose(const Step& step);
  void preload(int number, std::vector<bool>& seen);

  KernelWriter& writer_;
  ir::Indices variables_;
  ir::Indices position_;
  int lanes_;
  Value mask_;
  std::vector<Value> values_;
};

/// Makes all of `stores` at each of `points`: loads first, then arithmetic, then stores.
void write_points(std::span<Point> points, std::span<const Store> stores);

}  // namespace kiln::codegen
