// The oracle: plain loops over the graph IR. It shares no code with codegen/ and composes no views.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/fault.hpp"
#include "ir/graph.hpp"

namespace kiln::ir {

/// A dense, row-major array in host memory.
struct HostArray {
  DType dtype = f32;
  std::vector<std::int64_t> shape;
  std::vector<std::byte> bytes;

  static HostArray zeros(DType dtype, std::vector<std::int64_t> shape);

  std::int64_t size() const;
  Scalar get(std::int64_t offset) const;
  void set(std::int64_t offset, Scalar value);
};

struct Interpretation {
  std::vector<HostArray> outputs;
  FaultRecord fault = {};  ///< The first fault met, if any.
};

/// Runs `graph`, binding its named dimensions from the inputs' shapes. Floats are summed in f64.
Interpretation interpret(const Graph& graph, std::span<const HostArray> inputs);

}  // namespace kiln::ir
