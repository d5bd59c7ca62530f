#include "codegen/schedule/walk.hpp"

namespace kiln::codegen {

using ir::Index;
using ir::Indices;

Walk::Walk(Assumptions& assumptions, const ir::Axes& axes, int lanes)
    : extents_(extents_of(axes)),
      vector_extents_(extents_),
      lanes_(lanes),
      is_even_(lanes == 1 || (!axes.empty() && assumptions.divisible(axes.back().extent, lanes))),
      size_(size_of(axes)),
      whole_vectors_(floor_div(size_, lanes)) {
  if (is_even_ && !axes.empty()) {
    vector_extents_.back() = floor_div(extents_.back(), lanes);
    whole_vectors_ = product(vector_extents_);
  }
}

Indices Walk::at_vector(const Index& vector, const Index& lane) const {
  if (!is_even_ || extents_.empty()) {
    return at_element(vector * lanes_ + lane);
  }
  Indices position = unflatten(vector, vector_extents_);
  position.back() = position.back() * lanes_ + lane;
  return position;
}

Indices Walk::at_element(const Index& element) const {
  return unflatten(element, extents_);
}

Indices concatenated(Indices first, const Indices& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace kiln::codegen
