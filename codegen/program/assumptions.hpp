#pragma once

#include <vector>

#include "codegen/program/symbols.hpp"

namespace kiln::codegen {

/// Answers a schedule's questions about sizes. What the algebra can't prove is answered from the
/// call at hand, and the answer becomes a guard of the plan. The variant for any size has no call,
/// and answers no: so "no" must always lead to code that is right for every size.
class Assumptions {
 public:
  struct Guard {
    ir::Index value;
    ir::Range range;
  };

  Assumptions(const Symbols& symbols, bool any_size) : symbols_(symbols), any_size_(any_size) {}

  bool at_most(const ir::Index& uniform, std::int64_t limit);

  /// Whether `index` is a multiple of `factor` for every value of its variables.
  bool divisible(const ir::Index& index, std::int64_t factor);

  /// Guards the plan with `uniform >= 0`. False if the call at hand breaks that.
  bool require_non_negative(const ir::Index& uniform);

  const std::vector<Guard>& guards() const { return guards_; }

 private:
  void guard(const ir::Index& value, ir::Range range);

  const Symbols& symbols_;
  bool any_size_;
  std::vector<Guard> guards_;
};

/// The largest power of two, up to `most`, that provably divides `index`.
std::int64_t known_power_of_two(const ir::Index& index, std::int64_t most);

}  // namespace kiln::codegen
