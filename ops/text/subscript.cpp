#include "ops/text/subscript.hpp"

#include <algorithm>

#include "ops/call.hpp"
#include "ops/nodes.hpp"
#include "ops/shapes.hpp"

namespace kiln::ops {
namespace {

using ir::text::Ellipsis;
using ir::text::None;
using ir::text::Sequence;

const Sequence* as_sequence(const Argument& part, Sequence::Kind kind) {
  const auto* sequence = part.value().as<Sequence>();
  return sequence != nullptr && sequence->kind() == kind ? sequence : nullptr;
}

SliceBounds bounds_of(const Argument& part, const std::vector<Value>& bounds) {
  return {.start = part.part(bounds[0]).maybe(dim_of),
          .stop = part.part(bounds[1]).maybe(dim_of),
          .step = part.part(bounds[2]).maybe(&Argument::integer).value_or(1)};
}

// The axes that `...` stands for, whether it is written or not.
int spare_axes(const std::vector<Argument>& parts, int rank) {
  int ellipses = 0;
  std::int64_t named = 0;
  for (const Argument& part : parts) {
    ellipses += part.value().is<Ellipsis>() ? 1 : 0;
    named += part.value().is<Ellipsis>() || part.value().is<None>() ? 0 : 1;
  }
  if (ellipses > 1) {
    reject(ErrorKind::argument, "an index can hold '...' only once");
  }
  if (named > rank) {
    reject(ErrorKind::shape, "there are {} indices for {} axes", named, rank);
  }
  return rank - static_cast<int>(named);
}

// The shape to which the tensors among `parts` broadcast.
ir::Indices shape_of_lookup(const std::vector<Argument>& parts) {
  ir::Indices shape;
  for (const Argument& part : parts) {
    if (part.value().is<ir::text::Array>() || part.value().as_collection() != nullptr) {
      shape = broadcast_shapes(shape, shape_of(operand_of(part)));
    }
  }
  return shape;
}

// Where the axes of the tensors of positions ended up.
struct Lookup {
  int axis = 0;
  int rank = 0;
};

Expr moved_to_front(const Expr& x, Lookup lookup) {
  std::vector<int> order = resolve_axes({}, x.rank());
  const auto first = order.begin() + lookup.axis;
  std::rotate(order.begin(), first, first + lookup.rank);
  return transpose(x, order);
}

// Removes `axis` by picking one element of it for each place in the axes of `lookup`.
Expr picked(const Expr& x, int axis, const Expr& positions, Lookup lookup) {
  ir::Indices shape(x.rank(), 1);
  std::ranges::copy(shape_of(positions), shape.begin() + lookup.axis);
  return squeeze(take_along_axis(x, reshaped(positions, shape), axis), axis);
}

}  // namespace

Expr subscript(const Operand& x, const Argument& index) {
  const Call call("index", x);
  const std::vector<Argument> parts =
      as_sequence(index, Sequence::Kind::tuple) != nullptr ? index.items() : std::vector{index};
  const int spare = spare_axes(parts, x.rank());
  const ir::Indices lookup_shape = shape_of_lookup(parts);
  Expr result = x;
  int axis = 0;
  Lookup lookup;
  std::vector<std::size_t> picks;  // The parts that are integers or tensors.
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Argument& part = parts[i];
    if (part.value().is<Ellipsis>()) {
      axis += spare;
    } else if (part.value().is<None>()) {
      result = expand_dims(result, axis++);
    } else if (const Sequence* bounds = as_sequence(part, Sequence::Kind::slice)) {
      result = slice(result, axis++, bounds_of(part, bounds->items()));
    } else {
      const Operand positions = operand_of(part);
      if (positions.rank() == 0) {
        result = take(result, positions, axis);
      } else if (lookup.rank > 0) {
        result = picked(result, axis, stretched(positions, lookup_shape), lookup);
      } else {
        lookup = {axis, static_cast<int>(lookup_shape.size())};
        result = take(result, stretched(positions, lookup_shape), axis);
        axis += lookup.rank;
      }
      picks.push_back(i);
    }
  }
  // NumPy's rule: if anything stands between the tensors and integers, their axes come first.
  const bool are_apart = !picks.empty() && picks.back() - picks.front() >= picks.size();
  return are_apart ? moved_to_front(result, lookup) : result;
}

}  // namespace kiln::ops
