#pragma once

#include <cstdint>
#include <unordered_map>

#include "ir/graph.hpp"
#include "runtime/io/array.hpp"
#include "tools/command/program.hpp"

namespace kiln::command {

/// Draws arguments. Floats are standard normal, but in (0, 1] at rank 0, where they are usually a
/// scale or an epsilon. Integers are small, and stay in range where the program indexes with them.
class RandomInputs {
 public:
  RandomInputs(const ir::Graph& graph, const DimensionSizes& sizes, std::uint64_t seed);

  /// Depends only on the seed, the parameter's name and its type.
  io::Array draw(const ir::Node& parameter) const;

 private:
  void limit_indices(const ir::Node& node);
  void limit(const ir::Node& index, std::int64_t end);

  const DimensionSizes& sizes_;
  std::uint64_t seed_;
  /// For each integer value that leads to an index, the first number that is out of range.
  std::unordered_map<const ir::Node*, std::int64_t> ends_;
};

}  // namespace kiln::command
