// How the threads of a reduction or a scan share out its rows and columns.
#pragma once

#include <string>

#include "codegen/body/body.hpp"
#include "codegen/program/program_builder.hpp"

namespace kiln::codegen::gpu {

/// A team of threads works on each row. It goes through the columns in chunks, in each of which
/// every member takes `slots` vectors.
struct RowLayout {
  /// Whether vectors, and neighbouring threads, run over rows rather than along one. That is the
  /// order of memory when, say, a matrix is summed down its columns.
  bool across_rows = false;
  int lanes = 1;
  /// Across an odd number of rows, whether a thread's lanes are `stride` rows apart, not adjacent.
  bool spread = false;
  int slots = 1;
  int rows_per_team = 1;

  ir::Index threads;  ///< In a block.
  /// Threads of a block in one team: a power of two up to a wave, or with `stride` the whole block.
  ir::Index team;
  int stride = 1;      ///< The distance between a team's members; their neighbours have other rows.
  int cluster = 1;     ///< Blocks that make one team together.
  int min_blocks = 0;  ///< As in Kernel.

  /// Whether one chunk covers a row, which then stays in registers from one stage to the next.
  bool held = false;
  /// Blocks that share a row through memory, with a launch for each stage.
  ir::Index splits = 1;

  /// Whether rows start or end between vectors, leaving elements that are taken one at a time.
  bool ragged = false;
  /// If rows start between vectors: the offset of a row's start in the tensor whose vectors are
  /// kept aligned.
  ir::Index row_start;

  bool is_split() const { return splits != 1; }
  ir::Index teams_per_block() const;
  std::string describe() const;
};

/// Also reorders the body's axes to follow memory.
RowLayout choose_row_layout(ProgramBuilder& program, Body& body);

/// The groups of rows that blocks take.
ir::Index row_tiles(Assumptions& assumptions, const Body& body, const RowLayout& layout);

/// The chunks in a row.
ir::Index row_chunks(Assumptions& assumptions, const Body& body, const RowLayout& layout);

}  // namespace kiln::codegen::gpu
