#include "codegen/gpu/crossings.hpp"

#include <algorithm>
#include <optional>

#include "codegen/gpu/schedule.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::Axes;
using ir::Index;

// Fewer scattered accesses than this take less time than another launch.
constexpr std::int64_t kFewAccesses = 1 << 18;
// An operand is copied if it is small and each of its elements is loaded often, as with a filter.
constexpr std::int64_t kLargestOperand = 1 << 20;
constexpr std::int64_t kManyLoads = 64;

class Diverter {
 public:
  Diverter(ProgramBuilder& program, Body& body, const ir::Axis& axis)
      : program_(program), body_(body), axis_(axis), all_(joined(body.rows, body.columns)) {}

  std::optional<Body> divert(Step& load) {
    const std::optional<Axes> axes = crossing_axes(load.index);
    if (!axes || load.mask != kNoStep || size_of(*axes).range().max > kLargestOperand) {
      return std::nullopt;
    }
    const std::int64_t few = std::max(kFewAccesses, kManyLoads * size_of(*axes).range().max);
    if (at_most(size_of(all_), few) || is_short(axis_)) {
      return std::nullopt;
    }
    const Store kept = temporary_for(load.number, *axes);
    Body copy = copy_of(load, kept, *axes);
    load.number = kept.tensor;
    load.index = kept.offset;
    return copy;
  }

  std::optional<Body> divert(Store& store) {
    std::optional<Axes> axes = crossing_axes(store.offset);
    if (!axes || store.mask != kNoStep || store.accumulates) {
      return std::nullopt;
    }
    Axes turned = *axes;
    if (!move_contiguous_last(turned, store.offset) || at_most(size_of(turned), kFewAccesses) ||
        is_short(axis_) || is_short(turned.back())) {
      return std::nullopt;
    }
    const Store kept = temporary_for(store.tensor, *axes);
    const Step load = {.kind = Step::Kind::load,
                       .dtype = body_.steps[store.value].dtype,
                       .index = kept.offset,
                       .number = kept.tensor};
    Body copy = copy_of(load, store, turned);
    store.tensor = kept.tensor;
    store.offset = kept.offset;
    return copy;
  }

 private:
  // If `offset` takes strides along the vectors: the axes that it moves with, theirs last.
  std::optional<Axes> crossing_axes(const Index& offset) const {
    if (!depends_on(offset, axis_.variable) || is_contiguous_along(offset, axis_)) {
      return std::nullopt;
    }
    Axes axes;
    Index start = offset;
    for (const ir::Axis& axis : all_) {
      const std::optional<Index> stride = stride_of(offset, axis.variable);
      if (!stride) {
        return std::nullopt;
      }
      start = start - *stride * axis.variable;
      if (*stride != 0 && axis.variable != axis_.variable) {
        axes.push_back(axis);
      }
    }
    axes.push_back(axis_);
    return start.is_uniform() && axes.size() > 1 ? std::optional(axes) : std::nullopt;
  }

  bool at_most(const Index& value, std::int64_t most) {
    return program_.assumptions().at_most(value, most);
  }

  bool is_short(const ir::Axis& axis) { return at_most(axis.extent, kShortestTiledAxis - 1); }

  Store temporary_for(int tensor, const Axes& axes) {
    body_.sizes.push_back(size_of(axes));
    return {.tensor = program_.add_temporary(program_.tensor(tensor).dtype, size_of(axes)),
            .offset = offset_in(axes)};
  }

  Body copy_of(const Step& load, const Store& store, const Axes& axes) const {
    Body copy = {.rows = axes,
                 .steps = {load},
                 .stores = {{.tensor = store.tensor, .offset = store.offset, .value = 0}},
                 .sizes = body_.sizes,
                 .description = body_.description};
    copy.simplify_axes();
    return copy;
  }

  ProgramBuilder& program_;
  Body& body_;
  const ir::Axis& axis_;
  Axes all_;
};

}  // namespace

Crossings divert_crossings(ProgramBuilder& program, Body& body, const ir::Axis& axis) {
  Diverter diverter(program, body, axis);
  Crossings crossings;
  for (Step& step : body.steps) {
    if (step.kind != Step::Kind::load) {
      continue;
    }
    if (std::optional<Body> copy = diverter.divert(step)) {
      crossings.before.push_back(*std::move(copy));
    }
  }
  for (Store& store : body.stores) {
    if (std::optional<Body> copy = diverter.divert(store)) {
      crossings.after.push_back(*std::move(copy));
    }
  }
  return crossings;
}

}  // namespace kiln::codegen::gpu
