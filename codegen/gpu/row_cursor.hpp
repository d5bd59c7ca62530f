#pragma once

#include <vector>

#include "codegen/gpu/team.hpp"
#include "codegen/schedule/walk.hpp"

namespace kiln::codegen::gpu {

/// One row, or one vector of rows, as a member of its team sees it.
class RowCursor {
 public:
  /// `row` counts rows, or vectors of them, and may be past the last.
  RowCursor(KernelWriter& writer, const RowLayout& layout, Team& team, const ir::Index& row);

  /// The lanes of a value that there is one of for each row.
  int row_lanes() const { return rows_.lanes(); }

  /// This thread's points in chunk number `chunk`.
  std::vector<Point> chunk(const ir::Index& chunk) const;

  /// In a ragged row, the elements before the first whole vector and after the last, one a member.
  /// They are masked where `active` is false.
  Point head(Value active) const;
  Point tail(Value active) const;
  /// Both in one point, for a reduction, where their order does not matter.
  Point ends(Value active) const;

  /// A point for what does not depend on the columns.
  Point whole() const;

  /// What the blocks of a split row pass to each other: one tensor for each part of a Partial.
  void store_partial(std::span<const int> tensors, const ir::Index& split,
                     const Partial& partial) const;
  /// Combines the first `count` of them over the team.
  Partial load_partials(std::span<const int> tensors, const Reducer& reducer,
                        const ir::Index& count) const;

 private:
  Point element(const ir::Index& column, Value mask) const;
  ir::Index tail_start() const;
  ir::Index partial_offset(const ir::Index& split) const;

  KernelWriter& writer_;
  const RowLayout& layout_;
  Team& team_;
  Walk rows_;
  Walk columns_;
  ir::Index lane_rows_;  ///< The number of each lane's row.
  ir::Indices position_;
  Value mask_;
  ir::Index head_;  ///< Elements before the first whole vector.
};

/// Launches `parts` blocks for each tile of rows, and tells `block_body` which it is.
void launch_rows(
    KernelWriter& writer, const RowLayout& layout, const ir::Index& parts,
    const std::function<void(const ir::Index& tile, const ir::Index& part)>& block_body);

/// The temporaries for `store_partial`.
std::vector<int> add_partial_tensors(ProgramBuilder& program, const Body& body,
                                     const RowLayout& layout, int step);

}  // namespace kiln::codegen::gpu
