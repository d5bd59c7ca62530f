#include "codegen/body/build_body.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "ir/custom.hpp"

namespace kiln::codegen {
namespace {

using ir::ElementOp;
using ir::Index;
using ir::Indices;
using ir::Node;

constexpr int kLoadCost = 4;
constexpr int kCostCeiling = 1 << 20;

// A position that depends on run-time values, and the step that says whether it is valid.
struct Checked {
  Indices position;
  int valid;
};

class BodyBuilder {
 public:
  BodyBuilder(const ir::Group& group, const Placement& placement)
      : group_(group), placement_(placement) {
    body_ = {.kind = group.kind, .rows = group.rows, .columns = group.columns};
    note_size(size_of(group.rows));
    note_size(is_attention() ? group.columns[0].extent + group.columns[1].extent
                             : size_of(group.columns));
  }

  Body build() && {
    for (const ir::Group::Write& write : group_.writes) {
      note_size(write.into->size());
      Store store = make_store(write);
      store.stage = body_.steps[store.value].stage;
      for (const int tensor : placement_.destinations.at(write.into)) {
        store.tensor = tensor;
        body_.stores.push_back(store);
      }
    }
    if (!group_.products.empty()) {
      adopt_axes_of_product();
      body_.image = BodyBuilder(group_, placement_).image_of(*group_.products[0]->operands[0]);
    }
    body_.simplify_axes();
    return std::move(body_);
  }

 private:
  struct Known {
    Indices position;
    int mask;
    int step;
  };

  // The group has the axes of what it writes, each of which is a part of one of the product's.
  void adopt_axes_of_product() {
    const Node& product = *group_.products[0];
    body_.tf32 = product.is<ir::MatMul>() && product.as<ir::MatMul>()->tf32;
    body_.rows.clear();
    Indices variables;
    Indices values;
    for (int axis = 0; axis < product.rank(); ++axis) {
      const Index& extent = product.shape[axis];
      const Index variable = Index::variable(extent == 1 ? 2 : extent);
      if (extent != 1 || axis >= product.rank() - 2) {
        body_.rows.push_back({variable, extent});
      }
      for (const ir::Axis& part : group_.rows) {
        if (depends_on(group_.product_position[axis], part.variable)) {
          const Index stride = stride_of(group_.product_position[axis], part.variable).value();
          variables.push_back(part.variable);
          values.push_back(floor_mod(floor_div(variable, stride), part.extent));
        }
      }
    }
    body_.substitute(variables, values);
  }

  std::optional<Image> image_of(const Node& matrices) && {
    const std::optional<ir::WindowedImage> windowed = ir::windowed_image(
        matrices, [&](const Node& node) { return group_.members.contains(&node); });
    if (!windowed) {
      return std::nullopt;
    }
    Image image = {windowed->windows};
    ir::Axes axes;
    const Indices& at = image.position = add_axes(axes, image.shape());
    const Index channel = at[Image::group] * image.windows.channels + at[Image::channel];
    const int read =
        value(*windowed->image, {at[Image::number], channel, at[Image::y], at[Image::x]}, kNoStep);
    const Step& step = body_.steps[read];
    image.offset = step.index;
    return step.kind == Step::Kind::load ? std::optional(image) : std::nullopt;
  }

  Store make_store(const ir::Group::Write& write) {
    const Node& node = *write.value;
    const Indices& position = write.position;
    const Indices& shape = write.into->shape;
    if (group_.kind == ir::Group::Kind::sort) {
      body_.descending = node.as<ir::ArgSort>()->descending;
      body_.kept = shape[node.as<ir::ArgSort>()->axis];
      return {.offset = flatten(position, shape),
              .value = value(*node.operands[0], position, kNoStep)};
    }
    if (group_.kind == ir::Group::Kind::update) {
      const auto* scatter = node.as<ir::ScatterAdd>();
      const Checked target =
          scatter != nullptr ? indexed(node, *scatter, FaultCode::scatter_index, position, kNoStep)
                             : shifted(position, update_start(node, kNoStep));
      return {.offset = flatten(target.position, shape),
              .value = value(*node.operands[scatter != nullptr ? 2 : 1], position, kNoStep),
              .mask = target.valid,
              .accumulates = scatter != nullptr};
    }
    const bool per_row = (group_.kind == ir::Group::Kind::reduce || !group_.products.empty()) &&
                         std::ranges::none_of(group_.columns, [&](const ir::Axis& axis) {
                           return depends_on(position, axis);
                         });
    return {.offset = dense_offset(*write.into, position),
            .value = value(node, position, kNoStep),
            .per_row = per_row};
  }

  Index dense_offset(const Node& node, const Indices& position) const {
    const auto strides = placement_.strides.find(&node);
    return strides == placement_.strides.end()
               ? flatten(position, node.shape)
               : std::inner_product(position.begin(), position.end(), strides->second.begin(),
                                    Index());
  }

  void note_size(const Index& size) {
    if (std::ranges::find(body_.sizes, size) == body_.sizes.end()) {
      body_.sizes.push_back(size);
    }
  }

  bool is_attention() const { return group_.kind == ir::Group::Kind::attention; }

  // No index counts through all the scores of an attention, unless they are reshaped or stored.
  void note_size(const Node& node) {
    if (is_attention() && node.rank() > 1 && group_.members.contains(&node) &&
        !node.is<ir::Reshape>()) {
      std::ranges::for_each(node.shape, [&](const Index& size) { note_size(size); });
    } else {
      note_size(node.size());
    }
  }

  int add(Step step) {
    for (const int operand : step.operands) {
      step.stage = std::max(step.stage, body_.steps[operand].stage);
      step.cost = std::min(step.cost + body_.steps[operand].cost, kCostCeiling);
    }
    if (step.mask != kNoStep) {
      step.stage = std::max(step.stage, body_.steps[step.mask].stage);
    }
    step.stage += step.kind == Step::Kind::reduce || step.kind == Step::Kind::scan ? 1 : 0;
    body_.steps.push_back(std::move(step));
    return static_cast<int>(body_.steps.size()) - 1;
  }

  int constant(Scalar value) { return add({.dtype = value.dtype, .constant = value}); }

  int element(ElementOp op, DType dtype, std::vector<int> operands) {
    return add({.kind = Step::Kind::element,
                .dtype = dtype,
                .operands = std::move(operands),
                .element = op,
                .cost = cost_of(op)});
  }

  int both(int a, int b) {
    if (a == kNoStep || b == kNoStep) {
      return std::max(a, b);
    }
    return element(ElementOp::bit_and, boolean, {a, b});
  }

  int index_value(const Index& index, int mask) {
    return add({.kind = Step::Kind::index, .dtype = i64, .mask = mask, .index = index});
  }

  int test(const Index& index, int mask) {
    return add({.kind = Step::Kind::test, .mask = mask, .index = index});
  }

  int choose(int condition, int a, int b) {
    return add(
        {.kind = Step::Kind::choose, .dtype = body_.steps[a].dtype, .operands = {condition, a, b}});
  }

  int value(const Node& start, Indices position, int mask) {
    const Node* node = &start;
    note_size(*node);
    while (node->is_view() && group_.members.contains(node)) {
      position = position_under_view(*node, position);
      node = node->operands[0].get();
      note_size(*node);
    }
    // An anchor has one value a row, and a constant one in all.
    const bool is_unique =
        node->is<ir::Constant>() || (is_anchor(*node) && group_.members.contains(node));
    mask = is_unique ? kNoStep : mask;
    for (const Known& known : known_[node]) {
      if (is_unique ||
          (known.position == position && (known.mask == mask || known.mask == kNoStep))) {
        return known.step;
      }
    }
    const bool is_stored = !node->is<ir::Constant>() && !group_.members.contains(node);
    const int step = is_stored ? fetch(*node, position, mask) : compute(*node, position, mask);
    known_[node].push_back({std::move(position), mask, step});
    return step;
  }

  int operand(const Node& node, std::size_t number, const Indices& position, int mask) {
    const Node& operand = *node.operands[number];
    return value(operand, operand.shape.empty() ? Indices() : position, mask);
  }

  int compute(const Node& node, const Indices& position, int mask) {
    if (const auto* literal = node.as<ir::Constant>()) {
      return constant(literal->value);
    }
    if (const auto* dim = node.as<ir::DimValue>()) {
      return index_value(dim->value, kNoStep);
    }
    if (node.is<ir::Iota>()) {
      return index_value(position[0], mask);
    }
    if (node.is_pointwise()) {
      std::vector<int> operands;
      for (std::size_t number = 0; number < node.operands.size(); ++number) {
        operands.push_back(operand(node, number, position, mask));
      }
      if (const auto* elementwise = node.as<ir::Elementwise>()) {
        return element(elementwise->op, node.dtype, std::move(operands));
      }
      return add({.kind = Step::Kind::pointwise,
                  .dtype = node.dtype,
                  .operands = std::move(operands),
                  .mask = mask,
                  .node = &node,
                  .cost = ir::kScalarCallCost});
    }
    if (const auto* concat = node.as<ir::Concat>()) {
      return pieces(node.operands, concat->axis, 0, position, mask);
    }
    if (const auto* gather = node.as<ir::Gather>()) {
      const Checked source = indexed(node, *gather, FaultCode::gather_index, position, mask);
      const int data = operand(node, 0, source.position, both(mask, source.valid));
      return element(ElementOp::where, node.dtype, {source.valid, data, constant({node.dtype, 0})});
    }
    if (is_attention() && is_anchor(node)) {
      return attended(node, position);
    }
    if (node.is<ir::MatMul>()) {
      return multiplied(node, position);
    }
    return node.is<ir::UpdateSlice>() ? updated(node, position, mask)
                                      : combined(node, position, mask);
  }

  int multiplied(const Node& node, const Indices& position) {
    std::vector<int> factors;
    std::vector<int> widened;
    for (const int number : {0, 1}) {
      factors.push_back(operand(
          node, number, position_under_anchor(node, number, position, group_.columns), kNoStep));
      widened.push_back(element(ElementOp::cast, node.dtype, {factors.back()}));
    }
    const int term = element(ElementOp::multiply, node.dtype, std::move(widened));
    const int sum = add({.kind = Step::Kind::reduce, .dtype = node.dtype, .operands = {term}});
    body_.products.push_back({factors[0], factors[1], sum});
    return sum;
  }

  // An Attention or its product: a reduction whose operands are the node's own.
  int attended(const Node& node, const Indices& position) {
    Step step = {.kind = Step::Kind::reduce, .dtype = node.dtype == f64 ? f64 : f32};
    for (int number = 0; number < std::ssize(node.operands); ++number) {
      step.operands.push_back(operand(
          node, number, position_under_anchor(node, number, position, group_.columns), kNoStep));
    }
    const int sum = add(std::move(step));
    return node.is<ir::Attention>() ? element(ElementOp::cast, node.dtype, {sum}) : sum;
  }

  int combined(const Node& node, const Indices& position, int mask) {
    if (const auto* scan = node.as<ir::Scan>()) {
      const int input = operand(node, 0, position, mask);
      return is_anchor(node) ? add({.kind = Step::Kind::scan,
                                    .dtype = node.dtype,
                                    .operands = {input},
                                    .reduce = scan->op})
                             : input;
    }
    ensure(node.is<ir::Reduce>(), "a primitive was fused that can't be");
    const ir::ReduceOp op = node.as<ir::Reduce>()->op;
    const bool finds_position = op == ir::ReduceOp::argmax || op == ir::ReduceOp::argmin;
    if (!is_anchor(node)) {
      return finds_position ? constant({i64, 0}) : operand(node, 0, position, mask);
    }
    const int input =
        operand(node, 0, position_under_anchor(node, 0, position, group_.columns), kNoStep);
    return add({.kind = Step::Kind::reduce,
                .dtype = node.dtype,
                .operands = {input},
                .index = finds_position ? offset_in(group_.columns) : 0,
                .reduce = op});
  }

  // Halves the pieces each time, so that a point makes few tests.
  int pieces(std::span<const ir::NodePtr> all, int axis, const Index& start,
             const Indices& position, int mask) {
    if (all.size() == 1) {
      return value(*all[0], position_in_piece(*all[0], axis, start, position), mask);
    }
    const std::span<const ir::NodePtr> first = all.first(all.size() / 2);
    const std::span<const ir::NodePtr> second = all.subspan(first.size());
    Index middle = start;
    for (const ir::NodePtr& piece : first) {
      middle = middle + piece->shape[axis];
    }
    if (provably_less(position[axis], middle)) {
      return pieces(first, axis, start, position, mask);
    }
    if (provably_non_negative(position[axis] - middle)) {
      return pieces(second, axis, middle, position, mask);
    }
    const int in_second = test(position[axis] - middle, mask);
    const int early = pieces(first, axis, start, position,
                             both(mask, element(ElementOp::invert, boolean, {in_second})));
    const int late = pieces(second, axis, middle, position, both(mask, in_second));
    return choose(in_second, late, early);
  }

  std::pair<Index, int> check(int candidate, const Index& extent, bool wraps, FaultCode fault,
                              int mask) {
    const Index variable = Index::variable(extent);
    checked_variables_.push_back(variable);
    return {variable, add({.kind = Step::Kind::check,
                           .operands = {candidate},
                           .mask = mask,
                           .index = variable,
                           .extent = extent,
                           .wraps = wraps,
                           .fault = fault})};
  }

  template <class Indexing>
  Checked indexed(const Node& node, const Indexing& how, FaultCode fault, Indices position,
                  int mask) {
    const Index& extent = node.operands[0]->shape[how.axis];
    const auto [variable, valid] =
        check(operand(node, 1, position, mask), extent, how.wrap_negative, fault, mask);
    position[how.axis] = variable;
    return {position, valid};
  }

  Checked update_start(const Node& node, int mask) {
    Checked start = {{}, kNoStep};
    for (int axis = 0; axis < node.rank(); ++axis) {
      const Index choices = node.shape[axis] - node.operands[1]->shape[axis] + 1;
      const int candidate = operand(node, 2 + axis, {}, mask);
      const Step& step = body_.steps[candidate];
      const Index fixed = step.kind == Step::Kind::constant ? step.constant.to_integer() : -1;
      // That the update is no larger than the data is a requirement, so a start of 0 always fits.
      if (fixed == 0 || (fixed.offset() > 0 && provably_less(fixed, choices))) {
        start.position.push_back(fixed);
        continue;
      }
      const auto [variable, valid] =
          check(candidate, choices, false, FaultCode::update_start, mask);
      start.position.push_back(variable);
      start.valid = both(start.valid, valid);
    }
    return start;
  }

  static Checked shifted(const Indices& position, Checked start) {
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      start.position[axis] = start.position[axis] + position[axis];
    }
    return start;
  }

  int updated(const Node& node, const Indices& position, int mask) {
    const Checked start = update_start(node, mask);
    const int fits = both(mask, start.valid);
    int inside = start.valid;
    Indices within;
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      const Index offset = position[axis] - start.position[axis];
      const Index& size = node.operands[1]->shape[axis];
      for (const Index& margin : {offset, size - 1 - offset}) {
        inside = provably_non_negative(margin) ? inside : both(inside, test(margin, fits));
      }
      within.push_back(size == 1 ? 0 : offset);
    }
    const int update = operand(node, 1, within, both(mask, inside));
    return inside == kNoStep ? update : choose(inside, update, operand(node, 0, position, mask));
  }

  // A position that is always in range needs no mask, which lets a load stay one vector.
  bool is_always_inside(const Node& node, const Indices& position) const {
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      const auto occurs = [&](const Index& variable) {
        return depends_on(position[axis], variable);
      };
      if (!provably_non_negative(position[axis]) ||
          !provably_less(position[axis], node.shape[axis]) ||
          std::ranges::any_of(checked_variables_, occurs)) {
        return false;
      }
    }
    return true;
  }

  int fetch(const Node& node, const Indices& position, int mask) {
    const Placement::Source& source = placement_.sources.at(&node);
    if (source.by_value) {
      return add({.kind = Step::Kind::argument, .dtype = node.dtype, .number = source.number});
    }
    Index offset = source.strides.empty() ? dense_offset(node, position) : 0;
    for (std::size_t axis = 0; axis < source.strides.size(); ++axis) {
      offset = offset + position[axis] * source.strides[axis];
    }
    mask = mask != kNoStep && is_always_inside(node, position) ? kNoStep : mask;
    const int load = add({.kind = Step::Kind::load,
                          .dtype = source.packed ? i8 : node.dtype,
                          .mask = mask,
                          .index = source.packed ? floor_div(offset, 2) : offset,
                          .number = source.number,
                          .cost = kLoadCost});
    if (!source.packed) {
      return load;
    }
    const int shift = element(ElementOp::cast, i8, {index_value(floor_mod(offset, 2) * 4, mask)});
    return add({.kind = Step::Kind::element,
                .dtype = i4,
                .operands = {element(ElementOp::shift_right, i8, {load, shift})},
                .index = offset,
                .number = source.number,
                .unpacks = mask == kNoStep,
                .cost = 1});
  }

  const ir::Group& group_;
  const Placement& placement_;
  Body body_;
  std::unordered_map<const Node*, std::vector<Known>> known_;
  Indices checked_variables_;
};

}  // namespace

Body build_body(const ir::Group& group, const Placement& placement) {
  return BodyBuilder(group, placement).build();
}

}  // namespace kiln::codegen
