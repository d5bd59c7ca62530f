// Greedy fusion, from the outputs backwards. When a node's turn comes, every group that needs it is
// known, with the positions at which it does. The node is then computed in all of them, or stored
// by one group and read by the rest.
#include "ir/fusion/fusion.hpp"

#include <algorithm>
#include <functional>
#include <ranges>

#include "base/error.hpp"
#include "ir/fusion/epilogues.hpp"
#include "ir/fusion/group_graph.hpp"
#include "ir/fusion/legality.hpp"
#include "ir/fusion/profit.hpp"
#include "ir/fusion/score_nodes.hpp"

namespace kiln::ir {
namespace {

// These bound a kernel's registers, compile time and argument bytes.
constexpr int kMaxSteps = 512;
constexpr int kMaxAnchors = 8;
constexpr int kMaxTensors = 48;
constexpr int kMaxPositionWeight = 96;

constexpr int kGroupsTriedAsHost = 8;
constexpr int kDepthSearched = 8;

bool is_generated(const Node& node) {
  return node.operands.empty() && !node.is<Input>();
}

int weight_of(const Indices& position) {
  int weight = 0;
  for (const Index& index : position) {
    weight += weight_of(index);
  }
  return weight;
}

int tensors_of(const GrowingGroup& group) {
  return group.tensors + static_cast<int>(group.needed.size());
}

bool takes_more_writes(const Group& group) {
  return group.kind != Group::Kind::sort && group.kind != Group::Kind::update &&
         group.kind != Group::Kind::custom && group.writes[0].value == group.writes[0].into;
}

bool multiplies_matrices(const Group& group) {
  return group.kind == Group::Kind::matmul || group.kind == Group::Kind::attention;
}

// The axes over which the group computes, and can store, whatever is not an anchor.
Axes point_axes(const Group& group) {
  return multiplies_matrices(group) ? group.rows : joined(group.rows, group.columns);
}

void adopt(Group& group, const Node& anchor, AnchorFit fit) {
  ensure(fit.refusal.empty(), "an anchor was put in a kernel that it does not fit");
  group.kind = anchor.is<MatMul>()      ? Group::Kind::matmul
               : anchor.is<Attention>() ? Group::Kind::attention
               : anchor.is<Scan>()      ? Group::Kind::scan
                                        : Group::Kind::reduce;
  group.rows = std::move(fit.rows);
  group.columns = std::move(fit.columns);
}

class Fuser {
 public:
  Fuser(const FusionRequest& request, std::vector<NodePtr> order)
      : fuse_(request.fuse),
        order_(std::move(order)),
        profit_(order_),
        epilogues_(order_),
        score_nodes_(order_) {
    for (const FusionRequest::Output& output : request.outputs) {
      ++outputs_[output.node.get()];
      if (output.overwrites != nullptr) {
        overwritten_by_[output.overwrites] = output.node.get();
      }
    }
  }

  Fusion run() && {
    for (const NodePtr& node : std::views::reverse(order_)) {
      place(*node);
    }
    order_readers_before_overwriting();
    return {std::move(graph_).in_running_order(), std::move(refusals_)};
  }

 private:
  void place(const Node& node) {
    if (node.is<Input>()) {
      return place_input(node);
    }
    if (node.is<CustomResult>() || node.is<CustomCall>()) {
      return place_custom(node);
    }
    if (is_placed_in_attention(node)) {
      return;
    }
    if (node.is<ScatterAdd>() || node.is<ArgSort>() || updates_in_place(node)) {
      return place_alone(node);
    }
    if (shapes_its_kernel(node)) {
      align_users(node);
    }
    const bool is_output = outputs_.contains(&node);
    std::string_view refusal = against_inlining(node);
    GrowingGroup* writer = nullptr;
    if (is_output || !refusal.empty()) {
      writer = host_among_users(node);
      if (writer == nullptr) {
        writer = &host_elsewhere(node);
        // An output that is cheap is still computed where it is used, so that the reduction behind
        // it can bring the groups together.
        if (refusal.empty() && !shapes_its_kernel(node) && against_inlining(node).empty()) {
          writer = nullptr;
        }
      }
    }
    if (writer != nullptr && !refusal.empty()) {
      refusals_.push_back({&node, refusal});
    }
    for (const Use& use : graph_.take_uses(node)) {
      if (writer == nullptr || use.group == writer || is_generated(node)) {
        compute(node, use);
      } else {
        read(*writer, *use.group);
      }
    }
  }

  // Computes a part of a score or a mask in each attention that can, and says whether that is all.
  bool is_placed_in_attention(const Node& node) {
    const bool must = score_nodes_.follows_product(node);
    if (!must && !score_nodes_.is_better_computed(node)) {
      return false;
    }
    std::vector<GrowingGroup*> takers = graph_.users_of(node);
    std::erase_if(takers, [&](const GrowingGroup* user) {
      return user->kind != Group::Kind::attention || (!must && !fit(node, *user).refusal.empty());
    });
    for (const Use& use : graph_.take_uses(node)) {
      if (std::ranges::find(takers, use.group) != takers.end()) {
        compute(node, use);
      } else {
        graph_.add_use(node, use);
      }
    }
    return graph_.uses_of(node).empty() && !outputs_.contains(&node);
  }

  // The end of an epilogue stands in for its product, which it brings along.
  bool shapes_its_kernel(const Node& node) const {
    return is_anchor(node) || epilogues_.product_ending_at(node) != nullptr;
  }

  void place_input(const Node& node) {
    if (outputs_.contains(&node) && host_among_users(node) == nullptr) {
      host_elsewhere(node);
    }
    readers_[&node] = graph_.users_of(node);
    for (GrowingGroup* user : readers_[&node]) {
      ++user->tensors;
    }
    graph_.take_uses(node);
  }

  bool updates_in_place(const Node& node) const {
    if (!node.is<UpdateSlice>()) {
      return false;
    }
    const auto found = overwritten_by_.find(node.operands[0].get());
    return found != overwritten_by_.end() && found->second == &node;
  }

  void place_alone(const Node& node) {
    GrowingGroup& group = graph_.add_group();
    for (const Use& use : graph_.take_uses(node)) {
      read(group, *use.group);
    }
    if (!group.later.empty()) {
      refusals_.push_back({&node, "it is not computed in the order of its result"});
    }
    group.members.insert(&node);
    if (const auto* sort = node.as<ArgSort>()) {
      const Indices& shape = node.operands[0]->shape;
      Indices position;
      for (int axis = 0; axis < node.rank(); ++axis) {
        position.push_back(
            add_axes(axis == sort->axis ? group.columns : group.rows, Indices{shape[axis]})[0]);
      }
      group.kind = Group::Kind::sort;
      add_write(group, node, node, position);
      return graph_.add_use(*node.operands[0], {&group, position});
    }
    group.kind = Group::Kind::update;
    const Indices position = add_axes(group.rows, node.operands[1]->shape);
    add_write(group, node, node, position);
    for (const NodePtr& operand : std::span(node.operands).subspan(1)) {
      graph_.add_use(*operand, {&group, operand->shape.empty() ? Indices() : position});
    }
    GrowingGroup& fill = graph_.add_group();
    fill.later.push_back(&group);
    const Indices everywhere = add_axes(fill.rows, node.shape);
    add_write(fill, *node.operands[0], node, everywhere);
    graph_.add_use(*node.operands[0], {&fill, everywhere});
  }

  void place_custom(const Node& node) {
    GrowingGroup*& group = custom_groups_[node.is<CustomCall>() ? &node : node.operands[0].get()];
    if (group == nullptr) {
      group = &graph_.add_group();
      group->kind = Group::Kind::custom;
    }
    if (node.is<CustomResult>()) {
      for (const Use& use : graph_.take_uses(node)) {
        read(*group, *use.group);
      }
      return add_write(*group, node, node, {});
    }
    group->members.insert(&node);
    for (const NodePtr& operand : node.operands) {
      Axes unknown;
      graph_.add_use(*operand, {group, add_axes(unknown, operand->shape)});
    }
  }

  // Gives an anchor its best chance: cuts its users' axes where it divides them, and merges users
  // that run over its rows alike.
  void align_users(const Node& anchor) {
    for (std::size_t i = 0; i < graph_.uses_of(anchor).size(); ++i) {
      const Use& use = graph_.uses_of(anchor)[i];
      for (std::size_t axis = 0; axis < use.position.size() && use.group->kind == Group::Kind::map;
           ++axis) {
        while (const auto split = split_at_division(use.group->rows, use.position[axis])) {
          graph_.rewrite(*use.group, Indices{split->variable}, Indices{split->value});
        }
      }
    }
    const std::vector<GrowingGroup*> users = graph_.users_of(anchor);
    for (std::size_t i = 1; i < users.size() && i < kGroupsTriedAsHost && anchor.is<Reduce>();
         ++i) {
      try_merging(anchor, *users[i], *users[0]);
    }
  }

  void try_merging(const Node& anchor, GrowingGroup& from, GrowingGroup& into) {
    const AnchorFit source = fit(anchor, from);
    const AnchorFit target = fit(anchor, into);
    if (!source.refusal.empty() || !target.refusal.empty() || !takes_more_writes(from) ||
        !takes_more_writes(into) || from.steps + into.steps >= kMaxSteps ||
        from.anchors + into.anchors >= kMaxAnchors ||
        tensors_of(from) + tensors_of(into) >= kMaxTensors ||
        GroupGraph::must_precede(from, into) || GroupGraph::must_precede(into, from)) {
      return;
    }
    const Index row = offset_in(target.rows);
    if (flatten(first_use(anchor, from).position, anchor.shape) != offset_in(source.rows) ||
        flatten(first_use(anchor, into).position, anchor.shape) != row ||
        size_of(source.rows) != size_of(target.rows)) {
      return;
    }
    Indices values = unflatten(row, extents_of(source.rows));
    for (const Index& column : unflatten(offset_in(target.columns), extents_of(source.columns))) {
      values.push_back(column);
    }
    adopt(into, anchor, target);
    graph_.rewrite(from, variables_of(joined(source.rows, source.columns)), values);
    graph_.merge(from, into);
  }

  const Use& first_use(const Node& node, const GrowingGroup& group) {
    return *std::ranges::find(graph_.uses_of(node), &group, &Use::group);
  }

  // Whether `group`, which uses `node`, can compute it; and for an anchor, over which axes.
  AnchorFit fit(const Node& node, const GrowingGroup& group) {
    if (node.operands.empty()) {
      return {};
    }
    if (group.kind == Group::Kind::custom) {
      return {.refusal = "a custom kernel reads it"};
    }
    if (!fuse_ && !node.is_view()) {
      return {.refusal = "fusion is turned off"};
    }
    if (multiplies_matrices(group) && epilogues_.is_stored_operand(node)) {
      return {.refusal = "a matmul reads each of its elements many times"};
    }
    int uses = 0;
    bool one_position = true;
    bool unconditional = false;
    const Indices& position = first_use(node, group).position;
    for (const Use& use : graph_.uses_of(node)) {
      if (use.group == &group) {
        if (weight_of(use.position) > kMaxPositionWeight) {
          return {.refusal = "the index arithmetic of the views after it has grown too long"};
        }
        ++uses;
        one_position = one_position && use.position == position;
        unconditional = unconditional || use.condition == 0;
      }
    }
    if (!node.is_view() &&
        (group.steps + uses > kMaxSteps || (is_anchor(node) && group.anchors == kMaxAnchors))) {
      return {.refusal = "its consumer's kernel is full"};
    }
    if (node.operands.size() > 1 && tensors_of(group) + std::ssize(node.operands) > kMaxTensors) {
      return {.refusal = "its consumer's kernel has too many arguments"};
    }
    if (!shapes_its_kernel(node)) {
      return {};
    }
    if (!one_position || !unconditional) {
      return {.refusal = "its consumer reads it at several or at computed positions"};
    }
    if (const NodePtr* product = epilogues_.product_ending_at(node)) {
      const Node view = {Reshape{}, node.dtype, node.shape, {*product}};
      return fit_anchor(group, **product, position_under_view(view, position));
    }
    return fit_anchor(group, node, position);
  }

  std::string_view against_inlining(const Node& node) {
    if (node.operands.empty()) {
      return {};
    }
    const std::vector<GrowingGroup*> users = graph_.users_of(node);
    if (shapes_its_kernel(node) && users.size() > 1) {
      return "several kernels need it";
    }
    Indices points;
    for (const GrowingGroup* user : users) {
      points.push_back(size_of(point_axes(*user)));
    }
    std::string_view refusal =
        profit_.against_recomputing(node, static_cast<int>(graph_.uses_of(node).size()), points);
    for (auto user = users.begin(); user != users.end() && refusal.empty(); ++user) {
      refusal = fit(node, **user).refusal;
    }
    return refusal;
  }

  // Whether `group` can store `node` for its other users, and compute it for itself.
  bool can_host(const Node& node, GrowingGroup& group) {
    const std::vector<Use>& uses = graph_.uses_of(node);
    const int own_uses = static_cast<int>(std::ranges::count(uses, &group, &Use::group));
    return fuse_ && takes_more_writes(group) && tensors_of(group) + copies_of(node) < kMaxTensors &&
           profit_.against_recomputing(node, own_uses, {}).empty() &&
           fit(node, group).refusal.empty() &&
           std::ranges::none_of(
               graph_.users_of(node),
               [&](const GrowingGroup* user) {
                 return user != &group && GroupGraph::must_precede(*user, group);
               });
  }

  GrowingGroup* host_among_users(const Node& node) {
    const std::vector<Use> uses = graph_.uses_of(node);
    int tries = kGroupsTriedAsHost;
    for (auto use = uses.rbegin(); use != uses.rend() && tries-- > 0; ++use) {
      GrowingGroup& group = *use->group;
      if (use->condition == 0 && can_host(node, group) && can_write(node, group, use->position)) {
        add_write(group, node, node, use->position);
        return &group;
      }
    }
    return nullptr;
  }

  bool can_write(const Node& node, const GrowingGroup& group, const Indices& position) {
    if (is_anchor(node) && node.is<Reduce>()) {
      return covers_once(fit(node, group).rows, node, position);
    }
    if (group.kind == Group::Kind::reduce && covers_once(group.rows, node, position)) {
      return true;
    }
    // Whole writes must agree in their order, for a schedule can coalesce only one.
    const Index offset = flatten(position, node.shape);
    return covers_once(point_axes(group), node, position) &&
           std::ranges::all_of(group.writes, [&](const Group::Write& write) {
             return write.into->size() != node.size() ||
                    flatten(write.position, write.into->shape) == offset;
           });
  }

  // Stores `node` beside an unrelated result of the same shape, or else in a new group.
  GrowingGroup& host_elsewhere(const Node& node) {
    for (GrowingGroup* group : graph_.recent(kGroupsTriedAsHost)) {
      const Group::Write sibling = group->writes[0];
      if (sibling.into->shape != node.shape || !profit_.schedule_alike(node, *sibling.into)) {
        continue;
      }
      const std::vector<Use> before = graph_.uses_of(node);
      const bool was_user = group->needed.contains(&node);
      graph_.uses_of(node).push_back({group, sibling.position});
      const bool suits = can_host(node, *group) && can_write(node, *group, sibling.position) &&
                         (!was_user || profit_.against_recomputing(node, 2, {}).empty());
      graph_.uses_of(node) = before;
      if (suits) {
        return store_in(*group, node, sibling.position);
      }
    }
    GrowingGroup& group = graph_.add_group();
    return store_in(group, node, add_axes(group.rows, node.shape));
  }

  GrowingGroup& store_in(GrowingGroup& group, const Node& node, const Indices& position) {
    add_write(group, node, node, position);
    graph_.add_use(node, {&group, position});
    return group;
  }

  int copies_of(const Node& node) const {
    const auto found = outputs_.find(&node);
    return found == outputs_.end() ? 1 : found->second;
  }

  void add_write(GrowingGroup& group, const Node& value, const Node& into,
                 const Indices& position) {
    group.writes.push_back({&value, &into, position});
    group.tensors += copies_of(into);
    first_writer_[&into] = &group;
  }

  static void read(GrowingGroup& writer, GrowingGroup& reader) {
    if (writer.later.empty() || writer.later.back() != &reader) {
      writer.later.push_back(&reader);
    }
    ++reader.tensors;
  }

  // Makes `node` a member of the using group, which then needs its operands.
  void compute(const Node& node, const Use& use) {
    GrowingGroup& group = *use.group;
    const bool is_new = group.members.insert(&node).second;
    group.steps += node.is_view() ? 0 : 1;
    group.tensors += node.is<DimValue>() && is_new ? 1 : 0;
    if (!is_anchor(node)) {
      return need_operands(node, use);
    }
    if (!is_new) {
      return;
    }
    ++group.anchors;
    if (!score_nodes_.follows_product(node)) {
      const bool is_first_reduce = node.is<Reduce>() && group.kind == Group::Kind::map;
      adopt(group, node, fit_anchor(group, node, use.position));
      if (is_first_reduce) {
        order_columns_as_read(node, group);
      }
      if (multiplies_matrices(group)) {
        group.products.push_back(&node);
        group.product_position = use.position;
      }
    }
    for (int number = 0; number < std::ssize(node.operands); ++number) {
      graph_.add_use(*node.operands[number],
                     {&group, position_under_anchor(node, number, use.position, group.columns)});
    }
  }

  // The columns come in the order of the group's result, which may be a transpose. In the order in
  // which the group already reads what it reduces, one load serves both.
  void order_columns_as_read(const Node& reduce, GrowingGroup& group) {
    const Node* source = reduce.operands[0].get();
    for (int depth = 0; !group.needed.contains(source); ++depth) {
      if (depth == kDepthSearched || !source->is_pointwise() || source->operands.empty()) {
        return;
      }
      source = source->operands[0].get();
    }
    const Index offset = flatten(first_use(*source, group).position, source->shape);
    std::ranges::stable_sort(group.columns, std::greater(), [&](const Axis& axis) {
      return stride_of(offset, axis.variable).value_or(0).range().max;
    });
  }

  void need_operands(const Node& node, const Use& use) {
    const auto need = [&](const Node& operand, Indices position, bool conditional) {
      graph_.add_use(operand,
                     {use.group, std::move(position), conditional ? ++conditions_ : use.condition});
    };
    Index piece_start;
    for (std::size_t number = 0; number < node.operands.size(); ++number) {
      const Node& operand = *node.operands[number];
      Indices position = operand.shape.empty() ? Indices() : use.position;
      if (node.is_view()) {
        need(operand, position_under_view(node, use.position), false);
      } else if (const auto* concat = node.as<Concat>()) {
        need(operand, position_in_piece(operand, concat->axis, piece_start, position), true);
        piece_start = piece_start + operand.shape[concat->axis];
      } else if (const auto* gather = node.as<Gather>(); gather != nullptr && number == 0) {
        position[gather->axis] = Index::variable(operand.shape[gather->axis]);
        need(operand, position, true);
      } else if (node.is<UpdateSlice>() && number == 1) {
        Axes unknown;
        need(operand, add_axes(unknown, operand.shape), true);
      } else {
        // The body never asks for data that an update covers, or for what a lone argmax is of.
        need(operand, position,
             node.is<Reduce>() ? node.dtype == i64 : node.is<UpdateSlice>() && number == 0);
      }
    }
  }

  // An update in place needs no copy if everything that reads the old value has run.
  void order_readers_before_overwriting() {
    for (const NodePtr& input : order_) {
      const auto found = overwritten_by_.find(input.get());
      if (found == overwritten_by_.end()) {
        continue;
      }
      GrowingGroup* writer = GroupGraph::survivor(first_writer_.at(found->second));
      for (GrowingGroup* user : readers_[input.get()]) {
        GrowingGroup* reader = GroupGraph::survivor(user);
        if (reader != writer && !GroupGraph::must_precede(*writer, *reader)) {
          reader->later.push_back(writer);
        }
      }
    }
  }

  bool fuse_;
  std::vector<NodePtr> order_;
  ProfitModel profit_;
  Epilogues epilogues_;
  ScoreNodes score_nodes_;
  GroupGraph graph_;
  std::unordered_map<const Node*, int> outputs_;  ///< How many results each node is.
  std::unordered_map<const Node*, const Node*> overwritten_by_;
  std::unordered_map<const Node*, GrowingGroup*> first_writer_;
  std::unordered_map<const Node*, std::vector<GrowingGroup*>> readers_;
  std::unordered_map<const Node*, GrowingGroup*> custom_groups_;  ///< By CustomCall.
  std::vector<Refusal> refusals_;
  int conditions_ = 0;
};

}  // namespace

Fusion fuse(const FusionRequest& request) {
  std::vector<NodePtr> roots;
  for (const FusionRequest::Output& output : request.outputs) {
    roots.push_back(output.node);
  }
  return Fuser(request, topological_order(roots)).run();
}

}  // namespace kiln::ir
