// A fused group as one point of its iteration space sees it: scalar steps, with every view
// composed into an offset. Schedules read it to choose an order, and emit it through a Point.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/fault.hpp"
#include "codegen/body/image.hpp"
#include "ir/fusion/fusion.hpp"

namespace kiln::codegen {

inline constexpr int kNoStep = -1;

struct Step {
  enum class Kind : std::uint8_t {
    constant,  ///< `constant`.
    argument,  ///< The argument `number`, passed by value.
    index,     ///< The value of `index`, as i64.
    test,      ///< Whether `index >= 0`.
    /// Whether the operand is in `[0, extent)`; if not, a fault. It gives the variable `index` that
    /// value, and a step whose index holds the variable has a mask that implies the check. If
    /// `wraps`, a negative operand counts from the end.
    check,
    load,     ///< Element `index` of tensor `number`.
    element,  ///< `element` on the operands.
    choose,   ///< As `where`, but the operand not chosen need not be computed.
    reduce,   ///< `reduce` over the columns. For argmax and argmin, `index` is the position.
    scan,     ///< `reduce` over the columns so far.
    /// The OverflowCheck or ScalarCall `node` on the operands. It may fault, so it obeys its mask.
    pointwise,
  };

  Kind kind = Kind::constant;
  DType dtype = boolean;  ///< The graph's.
  std::vector<int> operands;
  int mask = kNoStep;  ///< A bool step. Where it is false, this one's value is not used.

  ir::Index index;
  ir::Index extent;
  int number = 0;
  Scalar constant;
  ir::ElementOp element = ir::ElementOp::cast;
  ir::ReduceOp reduce = ir::ReduceOp::sum;
  bool wraps = false;
  /// Marks the cast that gives i4 element `index` of the packed tensor `number`.
  bool unpacks = false;
  FaultCode fault = FaultCode::none;
  const ir::Node* node = nullptr;

  int stage = 0;  ///< How many rounds of reductions or scans it takes, its own included.
  int cost = 0;   ///< Roughly its instructions, those of its operands included.
};

struct Store {
  int tensor = 0;
  ir::Index offset;
  int value = kNoStep;
  int mask = kNoStep;
  bool accumulates = false;  ///< It adds, atomically.
  bool per_row = false;      ///< Once for each row, rather than each point.
  /// The first pass over the row in which it may be made; the last, if it overwrites an input.
  int stage = 0;
};

/// A load or a store, for choosing a schedule.
struct Access {
  ir::Index offset;
  int tensor = 0;
  int bytes = 0;       ///< Of one element.
  int step = kNoStep;  ///< That of a load; kNoStep for a store.
};

/// The steps of one MatMul: `sum` adds up the products of `left` and `right`.
struct Product {
  int left = kNoStep;
  int right = kNoStep;
  int sum = kNoStep;
};

struct Body {
  ir::Group::Kind kind = ir::Group::Kind::map;
  ir::Axes rows;
  ir::Axes columns;
  std::vector<Step> steps;  ///< Operands first.
  /// In a sort, the value is the key, and the offset that of the result for each column below
  /// `kept`.
  std::vector<Store> stores;
  ir::Indices sizes;  ///< No index's magnitude is above the largest of these.

  std::string description;  ///< For people.
  ir::Index operations;     ///< The group's arithmetic, for the profiler.
  std::optional<DType> multiplies;

  /// For a sort.
  bool descending = false;
  ir::Index kept;

  /// For a matmul, which is also a valid reduction. Its last two rows are those of `left` and of
  /// `right`, even if their extent is 1, and any before them are the batch.
  std::vector<Product> products;
  bool tf32 = false;
  std::optional<Image> image;  ///< What the left operand's steps amount to, in a convolution.

  int stages() const;
  /// The reduce or scan steps of one stage, from 1.
  std::vector<int> anchors(int stage) const;
  /// The stores, then the loads.
  std::vector<Access> accesses() const;
  /// The accesses that move memory at every point rather than repeat, so that they set the speed.
  std::vector<Access> streams() const;
  /// The streamed loads, with no mask, that are contiguous along row axis `axis` and take strides
  /// along the last.
  std::vector<Access> crossing_loads(std::size_t axis) const;
  /// Whether any step loads from `tensor`.
  bool reads(int tensor) const;
  /// Roughly the instructions of one point.
  int cost() const;

  /// Visits every index that is written in terms of the axes.
  void for_each_index(const std::function<void(ir::Index&)>& visit);
  void substitute(std::span<const ir::Index> variables, std::span<const ir::Index> values);

  /// Cuts axes where that removes a division, and joins neighbours that every index treats as one.
  void simplify_axes();

  /// Drops the steps that no store needs.
  void remove_unused_steps();
};

/// Whether `offset` moves to a neighbouring element, either way, when `axis` moves by one.
bool is_contiguous_along(const ir::Index& offset, const ir::Axis& axis);

/// Moves to the end the axis along which `offset` is contiguous, and says whether there is one.
bool move_contiguous_last(ir::Axes& axes, const ir::Index& offset);

}  // namespace kiln::codegen
