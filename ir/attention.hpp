// The parts of an Attention node.
#pragma once

#include <vector>

#include "ir/graph.hpp"

namespace kiln::ir {

/// The most operations that may lie between the product and the scores.
inline constexpr int kMaxScoreSteps = 256;

/// The pointwise nodes through which `scores` depends on `product`, operands first.
std::vector<NodePtr> score_steps(const NodePtr& product, const NodePtr& scores);

}  // namespace kiln::ir
