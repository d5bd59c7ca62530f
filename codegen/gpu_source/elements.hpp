#pragma once

#include <span>

#include "codegen/gpu_source/lanes.hpp"
#include "codegen/gpu_source/writer.hpp"
#include "ir/element_op.hpp"

namespace kiln::codegen::gpu {

/// A value that has been printed.
struct Operand {
  DType dtype = i32;
  Lanes lanes;

  /// Any lane of a scalar is the scalar.
  const Lane& lane(std::size_t number) const { return lanes[lanes.size() == 1 ? 0 : number]; }
  std::string expression(std::size_t number = 0) const {
    return expression_of(lane(number), dtype);
  }

  /// Whether every lane is the same.
  bool uniform() const;

  /// Whether it takes fewer registers as words than as lanes.
  bool narrow_vector() const;
};

/// Prints an `element` instruction whose result is of `dtype`.
Lanes print_element(Writer& writer, ir::ElementOp op, std::span<const Operand* const> operands,
                    DType dtype);

}  // namespace kiln::codegen::gpu
