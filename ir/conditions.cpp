#include "ir/conditions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "ir/custom.hpp"

namespace kiln::ir {
namespace {

/// `term` with each of `factors` taken out once, if it has them all.
std::optional<Index> term_without(const Term& term, std::span<const AtomPtr> factors) {
  std::vector<Index> left;
  std::ranges::transform(term.factors, std::back_inserter(left),
                         [](const AtomPtr& factor) { return Index::of(factor); });
  for (const AtomPtr& factor : factors) {
    const auto found = std::ranges::find(left, Index::of(factor));
    if (found == left.end()) {
      return std::nullopt;
    }
    left.erase(found);
  }
  return product(left) * term.coefficient;
}

/// `term` without its factor `quotient`, if it multiplies that by the divisor again: `4 * (N // 4)`
/// is `N - N % 4`, and `4 * B * (B * N // (4 * B))` is B times that, even where B is 0.
std::optional<Index> undo_division(const Term& term, const AtomPtr& quotient) {
  const Index& divisor = quotient->right;
  std::optional<Index> dividend = quotient->left;
  std::int64_t unit = divisor.offset();
  std::vector<AtomPtr> needed = {quotient};
  if (!divisor.constant()) {
    const auto is_product = [](const Index& index) {
      return index.terms().size() == 1 && index.offset() == 0;
    };
    if (!is_product(divisor) || !is_product(*dividend)) {
      return std::nullopt;
    }
    const Term& common = divisor.terms().front();
    unit = common.coefficient;
    dividend = term_without(quotient->left.terms().front(), common.factors);
    needed.insert(needed.end(), common.factors.begin(), common.factors.end());
  }
  if (!dividend || unit <= 0 || term.coefficient % unit != 0 || !term_without(term, needed)) {
    return std::nullopt;
  }
  Term scale = term;
  scale.coefficient /= unit;
  return *term_without(scale, {&quotient, 1}) * (*dividend - floor_mod(*dividend, unit));
}

/// `4 * (N // 4) - N` as `-(N % 4)`. The range of the first is as wide as N's, so a bundle's search
/// could show it to be 0 only one size at a time.
Index as_remainders(const Index& index, int most_steps = 16) {
  for (const Term& term : index.terms()) {
    for (const AtomPtr& factor : term.factors) {
      if (most_steps == 0 || factor->kind != Atom::Kind::floor_div) {
        continue;
      }
      if (const std::optional<Index> undone = undo_division(term, factor)) {
        return as_remainders(index - Index::sum({term}, 0) + *undone, most_steps - 1);
      }
    }
  }
  return index;
}

class Conditions {
 public:
  explicit Conditions(const Node& node) : node_(node) {}

  std::vector<Requirement> collect() && {
    for (const Index& size : node_.shape) {
      need(size, "a size is negative");
    }
    std::visit([this](const auto& primitive) { add(primitive); }, node_.op);
    return std::move(unproven_);
  }

 private:
  void need(const Index& non_negative, std::string_view otherwise) {
    if (!provably_non_negative(non_negative)) {
      unproven_.push_back({non_negative, fmt::format("{}: {}", describe(node_), otherwise)});
    }
  }

  /// A view may point anywhere along an axis of which it reads no element.
  void need_unless_empty(const Index& non_negative, const Index& count,
                         std::string_view otherwise) {
    if (!provably_non_negative(non_negative)) {
      need(provably_less(0, count) ? non_negative : max(non_negative, -count), otherwise);
    }
  }

  const Indices& source_shape() const { return node_.operands.front()->shape; }

  void add(const auto& /*primitive*/) {}

  void add(const Reshape& /*reshape*/) {
    const Index spare = as_remainders(node_.size() - product(source_shape()));
    if (spare != 0) {
      unproven_.push_back(
          {min(spare, -spare), fmt::format("reshape: {} does not fill {}",
                                           type_of(*node_.operands[0]), to_string(node_.shape))});
    }
  }

  void add(const Slice& slice) {
    for (int axis = 0; axis < node_.rank(); ++axis) {
      const Index& count = node_.shape[axis];
      const Index& first = slice.start[axis];
      const Index last = first + slice.step[axis] * (count - 1);
      const bool forward = slice.step[axis] > 0;
      need_unless_empty(forward ? first : last, count, "it reads before the start");
      need_unless_empty(source_shape()[axis] - 1 - (forward ? last : first), count,
                        "it reads past the end");
    }
  }

  void add(const Window& window) {
    const Index& count = node_.shape[window.axis];
    const Index& width = node_.shape.back();
    const Index last = window.step * (count - 1) + window.dilation * (width - 1);
    need_unless_empty(source_shape()[window.axis] - 1 - last, min(count, width),
                      "it reads past the end");
  }

  void add(const Reduce& reduce) {
    const ReduceOp op = reduce.op;
    if (op == ReduceOp::max || op == ReduceOp::min || op == ReduceOp::argmax ||
        op == ReduceOp::argmin) {
      for (const int axis : reduce.axes) {
        need(source_shape()[axis] - 1, "an empty axis has no extreme");
      }
    }
  }

  void add(const UpdateSlice& /*update*/) {
    for (int axis = 0; axis < node_.rank(); ++axis) {
      need(node_.shape[axis] - node_.operands[1]->shape[axis],
           "the update is larger than the data");
    }
  }

  void add(const ArgSort& sort) {
    need(source_shape()[sort.axis] - node_.shape[sort.axis],
         "more positions are asked for than the axis has");
  }

  void add(const CustomCall& call) {
    const CustomLaunch& launch = *call.launch;
    const auto within = [&](const Index& size, int least, int most, std::string_view what) {
      const std::string rule =
          fmt::format("kernel {}: {} must be from {} to {}, but is {}", launch.kernel->name(), what,
                      least, most, size.to_string());
      for (const Index& margin : {size - least, most - size}) {
        if (!provably_non_negative(margin)) {
          unproven_.push_back({margin, rule});
        }
      }
    };
    for (int axis = 0; axis < 3; ++axis) {
      within(launch.blocks[axis], 0, axis == 0 ? 0x7fff'ffff : 0xffff, "a grid's size");
      within(launch.threads[axis], 1, axis == 2 ? 64 : 1024, "a block's size");
    }
    within(product(launch.threads), 1, 1024, "the number of threads in a block");
    within(launch.shared_bytes, 0, 1 << 20, "the shared memory of a block");
    for (const Index& size : launch.sizes()) {
      need(size, "a size is negative");
    }
  }

  const Node& node_;
  std::vector<Requirement> unproven_;
};

}  // namespace

std::vector<Requirement> unproven_conditions(const Node& node) {
  return Conditions(node).collect();
}

std::string describe(const Node& node) {
  std::string operands;
  for (const NodePtr& operand : node.operands) {
    operands += (operands.empty() ? "" : ", ") + type_of(*operand);
  }
  return fmt::format("{}({}) -> {}", name_of(node), operands, type_of(node));
}

}  // namespace kiln::ir
