#include "ops/shapes.hpp"

#include <algorithm>
#include <numeric>

#include "base/limits.hpp"
#include "ops/call.hpp"

namespace kiln::ops {

const ir::Indices& shape_of(const Expr& x) {
  return Access::node(x)->shape;
}

int resolve_axis(int axis, int rank) {
  if (axis < -rank || axis >= rank) {
    reject(ErrorKind::shape, "axis {} is out of range for rank {}", axis, rank);
  }
  return axis < 0 ? axis + rank : axis;
}

std::vector<int> resolve_axes(const Axes& axes, int rank) {
  if (rank > kMaxRank) {
    reject(ErrorKind::shape, "rank {} is over the limit of {}", rank, kMaxRank);
  }
  std::vector<int> resolved;
  if (!axes.list) {
    resolved.resize(rank);
    std::iota(resolved.begin(), resolved.end(), 0);
    return resolved;
  }
  for (const int given : *axes.list) {
    const int axis = resolve_axis(given, rank);
    if (std::ranges::count(resolved, axis) != 0) {
      reject(ErrorKind::shape, "axis {} is given twice", axis);
    }
    resolved.push_back(axis);
  }
  return resolved;
}

ir::Indices resized(ir::Indices shape, int axis, const ir::Index& size) {
  shape[axis] = size;
  return shape;
}

ir::Indices without(const ir::Indices& shape, const std::vector<int>& axes) {
  ir::Indices rest;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      rest.push_back(shape[axis]);
    }
  }
  return rest;
}

ir::Indices along(int axis, int rank, const ir::Index& size) {
  return resized(ir::Indices(rank, 1), axis, size);
}

bool may_match(const ir::Index& a, const ir::Index& b) {
  if (a == b) {
    return true;
  }
  const ir::Index difference = a - b;
  const auto is_rounded = [](const ir::Term& term) {
    return !std::ranges::all_of(term.factors, &ir::Atom::is_leaf);
  };
  return std::ranges::any_of(difference.terms(), is_rounded) && !ir::provably_less(a, b) &&
         !ir::provably_less(b, a);
}

bool is_single(const ir::Index& size) {
  return size.range().max == 1;
}

ir::Indices broadcast_shapes(const ir::Indices& a, const ir::Indices& b) {
  ir::Indices shape = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const ir::Index& left = a[a.size() - back];
    const ir::Index& right = b[b.size() - back];
    if (!is_single(left) && !is_single(right) && !may_match(left, right)) {
      const bool is_named = !left.constant() || !right.constant();
      reject(ErrorKind::shape, "the shapes do not broadcast: sizes {} and {} differ{}",
             left.to_string(), right.to_string(),
             is_named ? "; if they are always equal, give both axes one name" : "");
    }
    const bool takes_right = is_single(right) ? left == 1 : is_single(left) || right.constant();
    shape[shape.size() - back] = takes_right ? right : left;
  }
  return shape;
}

}  // namespace kiln::ops
