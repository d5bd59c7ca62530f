#include "base/layout.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace kiln {
namespace {

using Sizes = std::span<const std::int64_t>;

bool is_row_major(Sizes shape, Sizes strides) {
  std::uint64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && static_cast<std::uint64_t>(strides[axis]) != expected) {
      return std::ranges::find(shape, 0) != shape.end();
    }
    expected *= static_cast<std::uint64_t>(shape[axis]);
  }
  return true;
}

// A rule only ever names an axis of size 2 or more with a smaller stride, so rules form no cycle.
std::int8_t rule_of(Sizes shape, Sizes strides, std::size_t axis) {
  if (shape[axis] == 1 || strides[axis] == 0) {
    return Layout::kZero;
  }
  if (strides[axis] == 1) {
    return Layout::kUnit;
  }
  for (std::size_t inner = shape.size(); inner-- > 0;) {
    std::int64_t span = 0;
    if (shape[inner] > 1 && !__builtin_mul_overflow(shape[inner], strides[inner], &span) &&
        span == strides[axis]) {
      return static_cast<std::int8_t>(inner);
    }
  }
  return Layout::kFree;
}

}  // namespace

Layout Layout::of(Sizes shape, Sizes strides, const void* address) {
  ensure(shape.size() == strides.size() && shape.size() <= kMaxRank, "strides do not fit a shape");
  Layout layout;
  layout.aligned = reinterpret_cast<std::uintptr_t>(address) % kVectorAlignment == 0;
  layout.dense = is_row_major(shape, strides);
  if (!layout.dense) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      layout.rules[axis] = rule_of(shape, strides, axis);
    }
  }
  return layout;
}

Layout Layout::any(int rank) {
  ensure(rank >= 0 && rank <= kMaxRank, "a rank is out of range");
  Layout layout = {.dense = rank == 0, .aligned = false};
  std::fill_n(layout.rules.begin(), rank, kFree);
  return layout;
}

}  // namespace kiln
