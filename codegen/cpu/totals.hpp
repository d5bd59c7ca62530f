#pragma once

#include <optional>
#include <vector>

#include "codegen/cpu/segments.hpp"
#include "codegen/schedule/reducer.hpp"

namespace kiln::codegen::cpu {

/// The running totals of one reduction or scan, for each vector of a row segment: in registers if
/// it has only one, and else on the stack. They start as the identity.
class Totals {
 public:
  /// If `is_long`, an f32 sum is held in f64, so that its error does not grow with the row.
  Totals(KernelWriter& writer, int step, const Segments& rows, int lanes, bool is_long);

  const Reducer& reducer() const { return reducer_; }

  void add(const ir::Index& slot, const Partial& partial);

  /// In the reducer's own dtypes.
  Partial read(const ir::Index& slot) const;

  /// Combines the lanes, which were all in one row. Nothing may be added after that.
  void fold_lanes();

 private:
  Partial held(const ir::Index& slot) const;
  void hold(const ir::Index& slot, const Partial& partial);

  KernelWriter& writer_;
  Reducer reducer_;
  int lanes_;
  std::vector<DType> dtypes_;
  std::optional<Accumulator> registers_;
  std::vector<int> buffers_;
};

}  // namespace kiln::codegen::cpu
