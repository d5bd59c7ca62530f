#include "ir/fusion/epilogues.hpp"

#include <algorithm>
#include <ranges>

#include "base/dtype.hpp"
#include "ir/domain.hpp"
#include "ir/windows.hpp"

namespace kiln::ir {
namespace {

constexpr int kBitsCeiling = 1 << 10;

struct Trace {
  int consumers = 0;
  int anchor = -1;  ///< The place in the order of the latest anchor that the node follows.
  /// If not 0, the node follows that anchor, a MatMul, element by element, and this is the width of
  /// the narrowest value since.
  int narrowest_bits = 0;
  int loaded_bits = 0;  ///< What computing one element reads.
};

// Whether each axis of `shape` lies within the batch, the rows or the columns of `product`.
bool keeps_rows_apart(const Node& product, const Indices& shape) {
  const Index& columns = product.shape.back();
  Indices boundaries = {columns, columns * product.shape[product.rank() - 2]};
  Index size = 1;
  std::erase(boundaries, size);
  for (const Index& extent : std::views::reverse(shape)) {
    size = size * extent;
    std::erase(boundaries, size);
  }
  return boundaries.empty();
}

const Node& under_views(const Node& node) {
  const Node* source = &node;
  while (source->is_view()) {
    source = source->operands[0].get();
  }
  return *source;
}

// The Transpose that a reshape above it reads in order, if `operand` is made so; else null.
const Node* transpose_under_reshape(const Node& operand) {
  const Node* node = operand.is<Reshape>() ? operand.operands[0].get() : nullptr;
  return node != nullptr && node->is<Transpose>() ? node : nullptr;
}

}  // namespace

Epilogues::Epilogues(std::span<const NodePtr> order) {
  if (std::ranges::none_of(order, &Node::is<MatMul>)) {
    return;
  }
  std::unordered_map<const Node*, Trace> traces;
  for (const NodePtr& node : order) {
    for (const NodePtr& operand : node->operands) {
      ++traces[operand.get()].consumers;
    }
  }
  const auto note_operand = [&](const Node& operand) {
    const Node& source = under_views(operand);
    const Trace& upstream = traces.at(&source);
    // Heads that are put side by side are stored that way, so that they are a plain matrix.
    const Node* joined_heads = transpose_under_reshape(operand);
    if (joined_heads != nullptr && upstream.anchor >= 0 &&
        order[upstream.anchor]->is<Attention>()) {
      stored_operands_.insert(joined_heads);
    } else if (upstream.anchor >= 0 || upstream.loaded_bits >= dtype_bits(source.dtype)) {
      stored_operands_.insert(&source);
    }
  };
  std::vector<int> open_uses(order.size());  // By product: the uses of its values that are to come.
  for (int number = 0; number < std::ssize(order); ++number) {
    const Node& node = *order[number];
    const int bits = dtype_bits(node.dtype);
    Trace& trace = traces[&node];
    trace.loaded_bits = node.is<Input>() ? bits : 0;
    for (const NodePtr& operand : node.operands) {
      const Trace& upstream = traces.at(operand.get());
      trace.anchor = std::max(trace.anchor, upstream.anchor);
      trace.loaded_bits +=
          node.is<Broadcast>() || operand->shape.empty() ? 0 : upstream.loaded_bits;
      trace.loaded_bits = std::min(trace.loaded_bits, kBitsCeiling);
    }
    trace.anchor = is_anchor(node) ? number : trace.anchor;

    if (node.is<Attention>()) {
      note_operand(*node.operands[Attention::kValues]);
    }
    if (node.is<MatMul>()) {
      trace.narrowest_bits = bits;
      open_uses[number] = trace.consumers;
      for (const NodePtr& operand : node.operands) {
        // A convolution's kernel does its own padding.
        if (const std::optional<WindowedImage> windowed = windowed_image(*operand)) {
          stored_operands_.insert(&under_views(*windowed->image));
          continue;
        }
        note_operand(*operand);
      }
      continue;
    }
    if (trace.anchor < 0 || !order[trace.anchor]->is<MatMul>() ||
        !(node.is_pointwise() ||
          (node.is<Reshape>() && keeps_rows_apart(*order[trace.anchor], node.shape)))) {
      continue;
    }
    int& open = open_uses[trace.anchor];
    int narrowest = kBitsCeiling;
    for (const NodePtr& operand : node.operands) {
      const Trace& upstream = traces.at(operand.get());
      if (upstream.anchor == trace.anchor && upstream.narrowest_bits != 0 &&
          operand->size() == node.size()) {
        narrowest = std::min(narrowest, upstream.narrowest_bits);
        --open;
      }
    }
    if (narrowest == kBitsCeiling) {
      continue;
    }
    if (open == 0 && bits <= narrowest && !node.is_view()) {
      ends_.emplace(&node, &order[trace.anchor]);
    }
    trace.narrowest_bits = open == 0 ? std::min(narrowest, bits) : narrowest;
    open += trace.consumers;
  }
}

const NodePtr* Epilogues::product_ending_at(const Node& node) const {
  const auto found = ends_.find(&node);
  return found == ends_.end() ? nullptr : found->second;
}

}  // namespace kiln::ir
