#include "ir/windows.hpp"

#include <algorithm>

namespace kiln::ir {
namespace {

bool is_all_zeros(const NodePtr& node) {
  const Constant* constant = node->is<Broadcast>() ? node->operands[0]->as<Constant>() : nullptr;
  return constant != nullptr && constant->value.bits == 0;
}

// If `node` is an image between zeros along its height or width, counts those and gives the image.
const Node* unpadded(const Node& node, Windows& windows) {
  const auto* concat = node.as<Concat>();
  const std::vector<NodePtr>& pieces = node.operands;
  if (concat == nullptr || concat->axis < 2 ||
      std::ranges::count_if(pieces, is_all_zeros) != std::ssize(pieces) - 1) {
    return nullptr;
  }
  Index& before = windows.axes.at(concat->axis - 2).before;
  auto piece = pieces.begin();
  for (; is_all_zeros(*piece); ++piece) {
    before = before + (*piece)->shape[concat->axis];
  }
  return piece->get();
}

}  // namespace

bool WindowAxis::is_padded() const {
  return before != 0 || !provably_less(place(windows - 1, taps - 1), size);
}

std::optional<WindowedImage> windowed_image(const Node& matrices,
                                            const std::function<bool(const Node&)>& visible) {
  std::array<const Node*, 5> views = {};
  const Node* image = &matrices;
  for (const Node*& view : views) {
    if (!image->is_view() || !visible(*image)) {
      return std::nullopt;
    }
    view = image;
    image = image->operands[0].get();
  }
  const auto* order = views[1]->as<Transpose>();
  const auto* across = views[3]->as<Window>();
  const auto* down = views[4]->as<Window>();
  if (!matrices.is<Reshape>() || order == nullptr || !views[2]->is<Reshape>() ||
      across == nullptr || down == nullptr || image->rank() != 4 || down->axis != 2 ||
      across->axis != 3 || !std::ranges::equal(order->order, kWindowsAsMatrices)) {
    return std::nullopt;
  }
  const Indices& shape = views[2]->shape;
  Windows windows = {
      .images = shape[0],
      .groups = shape[1],
      .channels = shape[2],
      .axes = {WindowAxis{0, 0, shape[3], shape[5], down->step, down->dilation},
               WindowAxis{0, 0, shape[4], shape[6], across->step, across->dilation}}};
  if (views[3]->shape !=
          Indices{shape[0], shape[1] * shape[2], shape[3], shape[4], shape[5], shape[6]} ||
      matrices.shape !=
          Indices{windows.groups, product(windows.row_shape()), product(windows.depth_shape())}) {
    return std::nullopt;
  }
  while (const Node* inner = visible(*image) ? unpadded(*image, windows) : nullptr) {
    image = inner;
  }
  windows.axes[0].size = image->shape[2];
  windows.axes[1].size = image->shape[3];
  return WindowedImage{image, std::move(windows)};
}

}  // namespace kiln::ir
