// Whether a node can be computed, or stored, at some position of a group's iteration space.
#pragma once

#include <string_view>

#include "ir/fusion/fusion.hpp"

namespace kiln::ir {

/// The iteration space that a group would have with an anchor in it, or why it can't have one.
struct AnchorFit {
  std::string_view refusal;
  Axes rows;
  Axes columns;
};

AnchorFit fit_anchor(const Group& group, const Node& anchor, const Indices& position);

/// Whether `position` meets each element of `node` exactly once as `axes` run.
bool covers_once(const Axes& axes, const Node& node, const Indices& position);

}  // namespace kiln::ir
