#include "codegen/channels_last.hpp"

#include <algorithm>

#include "ir/windows.hpp"

namespace kiln::codegen {
namespace {

using ir::Group;
using ir::Index;
using ir::Indices;
using ir::Node;

using StridesByNode = std::unordered_map<const Node*, Indices>;

// Makes contiguous the axis of `node` along which `position` follows `channel`, if there is one.
void put_channels_last(const Node& node, const Indices& position, const Index& channel,
                       StridesByNode& layouts) {
  const auto last =
      std::ranges::find_if(
          position, [&](const Index& index) { return stride_of(index, channel) == Index(1); }) -
      position.begin();
  if (last >= node.rank() - 1) {
    return;
  }
  Indices strides(node.shape.size(), 1);
  Index stride = node.shape[last];
  for (int axis = node.rank() - 1; axis >= 0; --axis) {
    if (axis != last) {
      strides[axis] = stride;
      stride = stride * node.shape[axis];
    }
  }
  layouts.try_emplace(&node, std::move(strides));
}

void lay_out_image(const Group& group, const Node& image, StridesByNode& layouts) {
  ir::Axes axes;
  Indices position = add_axes(axes, image.shape);
  const Index channel = position[1];
  const Node* stored = &image;
  for (; stored->is_view() && group.members.contains(stored); stored = stored->operands[0].get()) {
    position = position_under_view(*stored, position);
  }
  put_channels_last(*stored, position, channel, layouts);
}

void lay_out_results(const Group& group, StridesByNode& layouts) {
  for (const ir::Axis& axis : group.rows) {
    if (stride_of(group.product_position.back(), axis.variable) == Index(1)) {
      for (const Group::Write& write : group.writes) {
        put_channels_last(*write.into, write.position, axis.variable, layouts);
      }
    }
  }
}

bool takes_any_strides(const Group& group) {
  return group.kind == Group::Kind::map || group.kind == Group::Kind::reduce ||
         group.kind == Group::Kind::matmul;
}

}  // namespace

StridesByNode channels_last_strides(const ir::Fusion& fusion) {
  StridesByNode layouts;
  for (const Group& group : fusion.groups) {
    const auto is_member = [&](const Node& node) { return group.members.contains(&node); };
    if (group.products.empty()) {
      continue;
    }
    if (const auto windowed = ir::windowed_image(*group.products[0]->operands[0], is_member)) {
      lay_out_image(group, *windowed->image, layouts);
      lay_out_results(group, layouts);
    }
  }
  for (const Group& group : fusion.groups) {
    if (layouts.empty() || takes_any_strides(group)) {
      continue;
    }
    for (const Node* member : group.members) {
      layouts.erase(member);
      for (const ir::NodePtr& operand : member->operands) {
        layouts.erase(operand.get());
      }
    }
  }
  return layouts;
}

}  // namespace kiln::codegen
