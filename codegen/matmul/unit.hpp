// Which unit multiplies a dtype on a target; see templates/unit_common.cuh.
#pragma once

#include <optional>
#include <string_view>

#include "codegen/matmul/hooks.hpp"

namespace kiln::codegen::matmul {

struct Unit {
  static constexpr int kSide = 16;

  std::string_view name;
  std::string_view source;
  DType dtype = f32;          ///< What it reads. Operands of another dtype are widened to it first.
  int groups = 1;             ///< As its source states.
  int terms_per_clock = 128;  ///< Roughly, on one multiprocessor.
  int generation = 0;         ///< Of the instructions, for a source that serves several.
  bool is_tf32 = false;

  /// Adds its source.
  void define(Definitions& definitions) const;
};

std::optional<Unit> unit_for(const Problem& problem);
std::optional<Unit> unit_for(const Target& target, DType dtype, bool tf32 = false);

}  // namespace kiln::codegen::matmul
