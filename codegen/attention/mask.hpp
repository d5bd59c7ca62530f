// An attention's mask, taken apart. It is a conjunction: each part that compares the key with
// something else, as causal masks and windows do, is a bound on a row's keys, and so are the
// lengths. The other parts are the residue, which is tried key by key.
#pragma once

#include <vector>

#include "codegen/attention/intervals.hpp"
#include "codegen/attention/problem.hpp"

namespace kiln::codegen::attention {

/// The keys from `first` up to `end`, in the kernel's index type. Both are between 0 and the length
/// in use, and there are none if `end <= first`.
struct KeyRange {
  Value first;
  Value end;
};

struct TileKeys {
  KeyRange needed;  ///< The bounds of each row of the tile are within this,
  KeyRange common;  ///< and this is within them.
};

/// Rows from `first` to `last`, both included, which must exist.
struct RowSpan {
  ir::Indices batch;
  ir::Index first;
  ir::Index last;
};

class Mask {
 public:
  explicit Mask(const Problem& problem);

  /// Whether anything but the length bounds the keys from below, and from above.
  bool bounds_first() const;
  bool bounds_end() const;
  bool has_residue() const { return !residue_.empty(); }
  /// Whether the length may be less than all the keys.
  bool has_lengths() const;

  /// The bounds of a row, or of a vector of them. It is at key 0.
  KeyRange row_keys(KernelWriter& writer, Point& row) const;
  TileKeys tile_keys(KernelWriter& writer, const RowSpan& rows) const;

  /// Whether the residue keeps the point. Empty if there is none.
  Value keeps(KernelWriter& writer, Point& point) const;
  /// The same over some rows and the keys from `first_key` to `last_key`, both included.
  Interval keeps_block(KernelWriter& writer, const RowSpan& rows, Value first_key,
                       Value last_key) const;

 private:
  /// It keeps the keys for which `smaller + gap <= larger`, of which one side moves with the key.
  struct Bound {
    int smaller;
    int larger;
    int gap;
    bool is_upper;
  };

  void add_condition(int step, bool is_negated, const std::vector<std::optional<int>>& slopes);
  KeyRange whole_range(KernelWriter& writer, Point& row) const;
  void narrow(Builder& builder, KeyRange& range, const Bound& bound, Value room) const;
  std::vector<Sweep> sweeps_of(KernelWriter& writer, const RowSpan& rows) const;

  const Problem& problem_;
  std::vector<Bound> bounds_;
  std::vector<std::pair<int, bool>> residue_;  ///< Steps, and whether each is negated.
};

}  // namespace kiln::codegen::attention
