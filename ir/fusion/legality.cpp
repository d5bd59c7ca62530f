#include "ir/fusion/legality.hpp"

#include <algorithm>
#include <utility>

namespace kiln::ir {
namespace {

bool depends_on_any(std::span<const Index> position, const Axes& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return depends_on(position, axis); });
}

AnchorFit fit_reduce(const Group& group, const Node& reduce, const Indices& position) {
  AnchorFit fit;
  if (group.kind == Group::Kind::reduce) {
    fit = {.rows = group.rows, .columns = group.columns};
  } else {
    for (const Axis& axis : group.rows) {
      (depends_on(position, axis) ? fit.rows : fit.columns).push_back(axis);
    }
    if (fit.columns.empty()) {
      add_axes(fit.columns, reduced_shape(reduce));
    }
  }
  if (depends_on_any(position, fit.columns) ||
      size_of(fit.columns) != product(reduced_shape(reduce))) {
    fit.refusal = "its consumer runs over other axes than the ones it reduces";
  } else if (!provably_non_negative(reduce.size() - size_of(fit.rows))) {
    fit.refusal = "its consumer would reduce each row several times";
  }
  return fit;
}

AnchorFit fit_scan(const Group& group, const Node& scan, Indices position) {
  const int scanned = scan.as<Scan>()->axis;
  const Index along = std::exchange(position[scanned], 0);
  AnchorFit fit;
  for (const Axis& axis : group.rows) {
    (depends_on(along, axis.variable) ? fit.columns : fit.rows).push_back(axis);
  }
  if (along != offset_in(fit.columns) || size_of(fit.columns) != scan.shape[scanned] ||
      depends_on_any(position, fit.columns) ||
      !provably_non_negative(scan.size() - size_of(group.rows))) {
    fit.refusal = "its consumer does not read it once and in order";
  }
  return fit;
}

AnchorFit fit_matmul(const Group& group, const Node& product, const Indices& position) {
  AnchorFit fit = {.rows = group.rows, .columns = group.columns};
  if (!group.products.empty()) {
    const Node& first = *group.products[0];
    const bool is_twin = group.products.size() == 1 && first.op == product.op &&
                         first.shape == product.shape && first.operands[0] == product.operands[0];
    if (position != group.product_position ||
        (!is_twin && std::ranges::find(group.products, &product) == group.products.end())) {
      fit.refusal = "its consumer's kernel has a product of other operands";
    }
    return fit;
  }
  if (product.is<Attention>()) {
    // Its schedules count on having both columns, even if one has a single element.
    const Node& scores = *product.operands[Attention::kProduct];
    for (const Index& extent : {scores.shape.back(), scores.operands[0]->shape.back()}) {
      fit.columns.push_back({Index::variable(extent == 1 ? 2 : extent), extent});
    }
  } else {
    add_axes(fit.columns, Indices{product.operands[0]->shape.back()});
  }
  const auto stays_on_one_axis = [&](const Axis& axis) {
    const auto moves = [&](const Index& index) { return depends_on(index, axis.variable); };
    return std::ranges::count_if(position, moves) == 1;
  };
  if (!covers_once(group.rows, product, position) ||
      !std::ranges::all_of(group.rows, stays_on_one_axis)) {
    fit.refusal = "its consumer does not read each element of the product once";
  }
  return fit;
}

}  // namespace

AnchorFit fit_anchor(const Group& group, const Node& anchor, const Indices& position) {
  if (anchor.is<MatMul>() &&
      (group.kind == Group::Kind::map || group.kind == Group::Kind::matmul)) {
    return fit_matmul(group, anchor, position);
  }
  if (anchor.is<Attention>() &&
      (group.kind == Group::Kind::map || std::ranges::count(group.products, &anchor) != 0)) {
    return fit_matmul(group, anchor, position);
  }
  if (anchor.is<Scan>() && group.kind == Group::Kind::map) {
    return fit_scan(group, anchor, position);
  }
  if (anchor.is<Reduce>() &&
      (group.kind == Group::Kind::map || group.kind == Group::Kind::reduce)) {
    return fit_reduce(group, anchor, position);
  }
  return {.refusal = "its consumer's kernel has another anchor"};
}

bool covers_once(const Axes& axes, const Node& node, const Indices& position) {
  const Index offset = flatten(position, node.shape);
  Axes remaining = axes;
  Index rebuilt;
  Index covered = 1;
  while (!remaining.empty()) {
    const auto next = std::ranges::find_if(
        remaining, [&](const Axis& axis) { return stride_of(offset, axis.variable) == covered; });
    if (next == remaining.end()) {
      return false;
    }
    rebuilt = rebuilt + next->variable * covered;
    covered = covered * next->extent;
    remaining.erase(next);
  }
  return rebuilt == offset && covered == node.size();
}

}  // namespace kiln::ir
