// The one loop nest of maps, reductions and scans on the CPU:
//
//   for each row segment of the block
//     for each pass
//       for each column segment of the block's piece of the row
//         for each vector of the row segment
//           for each vector of the column segment
//
// Vectors run either along the columns, and then a row segment is one row, or across the rows.
#pragma once

#include <string>

#include "codegen/cpu/segments.hpp"

namespace kiln::codegen::cpu {

/// With no more points than this, compiling takes longer than any number of runs is likely to.
inline constexpr std::int64_t kLargestCompactSize = 2048;

struct Nest {
  Segments rows;
  Segments columns;
  /// How many blocks share a row. If not 1, each pass is a launch.
  ir::Index pieces = 1;
  /// For few points: no loop is unrolled, or has an unmasked copy.
  bool is_compact = false;

  int lanes() const { return rows.lanes() * columns.lanes(); }
  const Segments& vectorised() const { return columns.lanes() > 1 ? columns : rows; }
  /// The lanes of all the vectors of a row segment, idle ones included.
  ir::Index padded_points() const {
    return columns.count() * (columns.length() * rows.length() * lanes());
  }
  bool is_split() const { return pieces != 1; }
  std::string describe() const;
};

/// May reorder the body's axes.
Nest choose_nest(ProgramBuilder& program, Body& body);

/// The lanes of one SIMD register, for the widest numbers that `body` works on.
int vector_lanes(const Target& target, const Body& body);

/// How many units make a block that is worth a thread, if each has that many points of `body`.
ir::Index units_per_block(const Body& body, const ir::Index& points);

/// Has `store`, which runs along `written`, skip the caches at launches that write too much to stay
/// in them. That saves reading each line before it is overwritten.
void bypass_caches_if_large(KernelWriter& writer, const Store& store, const Segments& written);

}  // namespace kiln::codegen::cpu
