// Whether a fusion that is legal also pays.
#pragma once

#include <span>
#include <string_view>
#include <unordered_map>

#include "ir/graph.hpp"

namespace kiln::ir {

class ProfitModel {
 public:
  /// `order` has operands first.
  explicit ProfitModel(std::span<const NodePtr> order);

  /// Why `node` should be stored rather than computed at `uses` places, the largest of which has
  /// `points` points. Empty if it should be computed.
  std::string_view against_recomputing(const Node& node, int uses,
                                       std::span<const Index> points) const;

  /// Whether two unrelated nodes of one shape would want the same schedule.
  bool schedule_alike(const Node& a, const Node& b) const;

 private:
  struct Profile {
    int cost = 0;                  ///< Instructions an element, back to the inputs and anchors.
    const Node* anchor = nullptr;  ///< An anchor that the node follows, if there is one.
  };

  std::unordered_map<const Node*, Profile> profiles_;
};

}  // namespace kiln::ir
