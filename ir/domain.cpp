#include "ir/domain.hpp"

#include <algorithm>

namespace kiln::ir {

Indices variables_of(const Axes& axes) {
  Indices variables;
  for (const Axis& axis : axes) {
    variables.push_back(axis.variable);
  }
  return variables;
}

Indices extents_of(const Axes& axes) {
  Indices extents;
  for (const Axis& axis : axes) {
    extents.push_back(axis.extent);
  }
  return extents;
}

Index size_of(const Axes& axes) {
  return product(extents_of(axes));
}

Axes joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Index offset_in(const Axes& axes) {
  return flatten(variables_of(axes), extents_of(axes));
}

bool depends_on(std::span<const Index> position, const Axis& axis) {
  return std::ranges::any_of(position,
                             [&](const Index& index) { return depends_on(index, axis.variable); });
}

Indices add_axes(Axes& axes, std::span<const Index> shape) {
  Indices position;
  for (const Index& size : shape) {
    position.push_back(Index::variable(size));
    if (size != 1) {
      axes.push_back({position.back(), size});
    }
  }
  return position;
}

AxisSplit split_axis(Axes& axes, std::size_t number, const Index& inner) {
  const Axis whole = axes[number];
  Axes parts;
  const Indices position = add_axes(parts, Indices{floor_div(whole.extent, inner), inner});
  const auto place = axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(number));
  axes.insert(place, parts.begin(), parts.end());
  return {whole.variable, position[0] * inner + position[1]};
}

std::optional<AxisSplit> split_at_division(Axes& axes, const Index& index) {
  for (const Term& term : index.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind != Atom::Kind::floor_div && atom->kind != Atom::Kind::floor_mod) {
        continue;
      }
      for (std::size_t number = 0; number < axes.size(); ++number) {
        const Axis& axis = axes[number];
        if (atom->left == axis.variable && floor_mod(axis.extent, atom->right) == 0) {
          return split_axis(axes, number, atom->right);
        }
      }
      if (std::optional<AxisSplit> split = split_at_division(axes, atom->left)) {
        return split;
      }
    }
  }
  return std::nullopt;
}

namespace {

// Axes that a reshape leaves alone at either end pass straight through. That keeps the algebra's
// work small, and keeps positions simple even where they are not known to be in range.
Indices position_under_reshape(std::span<const Index> from, std::span<const Index> to,
                               std::span<const Index> position) {
  Indices result(from.size());
  std::size_t first = 0;
  const auto pass = [&](std::size_t result_axis, const Index& index) {
    result[result_axis] = index;
  };
  while (!from.empty() && !to.empty()) {
    const bool same_front = from.front() == to.front();
    const bool same_back = from.back() == to.back();
    if (same_front || (!same_back && to.front() == 1)) {
      if (same_front) {
        pass(first++, position.front());
        from = from.subspan(1);
      }
      to = to.subspan(1);
      position = position.subspan(1);
    } else if (same_back) {
      pass(first + from.size() - 1, position.back());
      from = from.first(from.size() - 1);
      to = to.first(to.size() - 1);
      position = position.first(to.size());
    } else {
      break;
    }
  }
  std::ranges::copy(unflatten(flatten(position, to), from),
                    result.begin() + static_cast<std::ptrdiff_t>(first));
  return result;
}

}  // namespace

Indices position_under_view(const Node& view, const Indices& position) {
  const Indices& shape = view.operands[0]->shape;
  if (view.is<Reshape>()) {
    return position_under_reshape(shape, view.shape, position);
  }
  Indices result(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const auto* transpose = view.as<Transpose>()) {
      result[transpose->order[axis]] = position[axis];
    } else if (shape[axis] == 1) {
      result[axis] = 0;
    } else if (const auto* slice = view.as<Slice>()) {
      result[axis] = slice->start[axis] + position[axis] * slice->step[axis];
    } else if (const auto* window = view.as<Window>()) {
      result[axis] = static_cast<int>(axis) == window->axis
                         ? position[axis] * window->step + position.back() * window->dilation
                         : position[axis];
    } else {
      result[axis] = position[axis + position.size() - shape.size()];
    }
  }
  return result;
}

Indices reduced_shape(const Node& reduce) {
  Indices shape;
  for (const int axis : reduce.as<Reduce>()->axes) {
    shape.push_back(reduce.operands[0]->shape[axis]);
  }
  return shape;
}

Indices position_under_anchor(const Node& anchor, int number, Indices position,
                              const Axes& columns) {
  if (anchor.is<MatMul>()) {
    position[position.size() - 1 - number] = columns.back().variable;
  }
  if (anchor.is<Attention>()) {
    position[position.size() - (number == Attention::kValues ? 2 : 1)] = columns.front().variable;
    position.resize(anchor.operands[number]->rank());
  }
  if (!anchor.is<Reduce>()) {
    return position;
  }
  const Indices shape = reduced_shape(anchor);
  const Indices within =
      extents_of(columns) == shape ? variables_of(columns) : unflatten(offset_in(columns), shape);
  const std::vector<int>& axes = anchor.as<Reduce>()->axes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    position[axes[i]] = within[i];
  }
  return position;
}

Indices position_in_piece(const Node& piece, int axis, const Index& start, Indices position) {
  position[axis] = piece.shape[axis] == 1 ? 0 : position[axis] - start;
  return position;
}

bool is_anchor(const Node& node) {
  if (const auto* scan = node.as<Scan>()) {
    return node.shape[scan->axis] != 1;
  }
  return node.is<MatMul>() || node.is<Attention>() ||
         (node.is<Reduce>() && product(reduced_shape(node)) != 1);
}

}  // namespace kiln::ir
