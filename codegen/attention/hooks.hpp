// What the attention templates are given: constants, and lambdas for all that the user's program
// decides. templates/hooks.cuh says how each is called.
#pragma once

#include "codegen/attention/mask.hpp"
#include "codegen/matmul/hooks.hpp"

namespace kiln::codegen::attention {

class Hooks {
 public:
  /// `finish` takes at most `most_lanes` channels at a time.
  Hooks(const Problem& problem, int most_lanes);

  const Mask& mask() const { return mask_; }
  int lanes() const { return lanes_; }

  /// The constants that every template has, and templates/hooks.cuh.
  matmul::Definitions definitions() const;

  /// The hooks, as the operands of kCall.
  std::vector<Value> emit(KernelWriter& writer) const;
  static constexpr std::string_view kCall = "hooks_of({}, {}, {}, {}, {}, {})";

  /// A lambda of `(i32 batch, i32 row)`, which gives where that row's queries start in their
  /// tensor, or where its first key or value does. The operand must be a Matrix.
  Value start_of(KernelWriter& writer, Operand operand) const;

 private:
  /// A step's value is `factor` times that of `step`.
  struct Scaled {
    int step;
    double factor;
  };

  Scaled without_factors(int step) const;
  Value emit_score(KernelWriter& writer, Point& point) const;
  ir::Indices batch_parameter(KernelWriter& writer) const;
  ir::Index clamped_parameter(KernelWriter& writer, std::string name,
                              const ir::Index& extent) const;
  RowSpan span_parameters(KernelWriter& writer) const;
  Place place_parameters(KernelWriter& writer) const;
  Value finish(KernelWriter& writer) const;

  const Problem& problem_;
  Mask mask_;
  Scaled score_;
  int lanes_;
};

}  // namespace kiln::codegen::attention
