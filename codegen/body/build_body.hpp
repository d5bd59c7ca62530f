#pragma once

#include <unordered_map>
#include <vector>

#include "codegen/body/body.hpp"

namespace kiln::codegen {

/// Where the values that pass through memory are.
struct Placement {
  struct Source {
    int number = 0;  ///< Of the tensor, or of the argument passed by value.
    bool by_value = false;
    bool packed = false;  ///< It holds i4, two a byte.
    ir::Indices strides;  ///< Empty if it is dense.
  };

  std::unordered_map<const ir::Node*, Source> sources;
  /// The temporaries that are not row-major. A source that is among them has no strides of its own.
  std::unordered_map<const ir::Node*, ir::Indices> strides;
  /// The dense tensors that a node is written to: more than one if it is returned twice.
  std::unordered_map<const ir::Node*, std::vector<int>> destinations;
};

Body build_body(const ir::Group& group, const Placement& placement);

}  // namespace kiln::codegen
