#pragma once

#include <deque>
#include <map>
#include <vector>

#include "codegen/cpu/nest.hpp"
#include "codegen/cpu/passes.hpp"
#include "codegen/cpu/totals.hpp"

namespace kiln::codegen::cpu {

/// Where the pieces of split rows leave their totals: by step, a tensor for each part.
using PieceTensors = std::map<int, std::vector<int>>;

/// Emits a block's work on one row segment, or on its piece of one.
class RowSegment {
 public:
  RowSegment(KernelWriter& writer, const Nest& nest, ir::Index number, ir::Index piece);

  /// Goes along the columns. Later passes see the totals of its reductions.
  void reduce(const Pass& pass);
  /// `before` holds the totals of the pieces, if the row is split.
  void scan(const Pass& pass, const PieceTensors& before);
  void store_row_results();

  /// Stores the totals of this piece, for a later launch.
  void save(const std::vector<int>& anchors, const PieceTensors& tensors);
  /// Combines what an earlier launch saved, as if this one had gone along the whole row.
  void restore(const std::vector<int>& anchors, const PieceTensors& tensors);

 private:
  using SegmentBody = std::function<void(const Spot& row, const ir::Index& segment)>;

  void for_each_row(const std::function<void(const Spot&)>& body);
  void for_each_column_segment(const SegmentBody& body);
  Totals& add_totals(int step, int lanes);
  std::map<int, Value> results(const Spot& row, std::size_t count) const;
  Point point_at(const Spot& row, const Spot& column, const std::map<int, Value>& known) const;
  /// `vector` is the point's number within the row segment.
  void run_point(const Pass& pass, Point& point, const ir::Index& vector);
  void only_store(const Pass& pass);
  void prefetch_next_row(const Point& point);
  void add_pieces(Totals& totals, const std::vector<int>& tensors, const ir::Index& count);
  ir::Index piece_offset(const Spot& row, const ir::Index& piece) const;

  KernelWriter& writer_;
  Builder& builder_;
  const Nest& nest_;
  ir::Index number_;
  ir::Index piece_;
  int kept_ = -1;              ///< The buffer on the stack that holds a kept value.
  std::deque<Totals> totals_;  ///< Of the passes so far.
};

}  // namespace kiln::codegen::cpu
