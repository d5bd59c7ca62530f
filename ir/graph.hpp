// The graph IR: an immutable DAG of tensor primitives. Axes are counted from 0, never negative.
// Graphs may be a million nodes deep, so nothing walks them by recursion.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/scalar.hpp"
#include "ir/element_op.hpp"
#include "ir/index.hpp"

namespace kiln::ir {

/// An argument of the program. Each size is a constant or a single symbol.
struct Input {
  std::string name;
  /// The tensor itself, where an expression was built from one. The IR only compares it.
  std::shared_ptr<const void> captured;
  friend bool operator==(const Input&, const Input&) = default;
};

/// Rank 0.
struct Constant {
  Scalar value;
  friend bool operator==(const Constant&, const Constant&) = default;
};

/// A function of the named dimensions, as a rank-0 i64.
struct DimValue {
  Index value;
  friend bool operator==(const DimValue&, const DimValue&) = default;
};

/// 0, 1, 2, ...: rank 1, i64.
struct Iota {
  friend bool operator==(const Iota&, const Iota&) = default;
};

/// Each operand has the result's shape, or rank 0.
struct Elementwise {
  ElementOp op;
  friend bool operator==(const Elementwise&, const Elementwise&) = default;
};

/// A view with the same elements in row-major order.
struct Reshape {
  friend bool operator==(const Reshape&, const Reshape&) = default;
};

/// A view whose axis `i` is the operand's axis `order[i]`.
struct Transpose {
  std::vector<int> order;
  friend bool operator==(const Transpose&, const Transpose&) = default;
};

/// A view that adds leading axes and stretches axes of constant size 1, as NumPy does.
struct Broadcast {
  friend bool operator==(const Broadcast&, const Broadcast&) = default;
};

/// A view that reads `start[a] + step[a] * i` along each axis `a`. Steps may be negative.
struct Slice {
  Indices start;
  std::vector<std::int64_t> step;
  friend bool operator==(const Slice&, const Slice&) = default;
};

/// A view of sliding windows: it adds a last axis `w`, and reads `step * i + dilation * w` along
/// `axis`.
struct Window {
  int axis;
  std::int64_t step;
  std::int64_t dilation;
  friend bool operator==(const Window&, const Window&) = default;
};

/// The operands end to end. Padding is a concatenation with broadcast constants.
struct Concat {
  int axis;
  friend bool operator==(const Concat&, const Concat&) = default;
};

enum class ReduceOp : std::uint8_t { sum, prod, max, min, any, all, argmax, argmin };

/// Combines `axes`, which are ascending and stay in the result with size 1. It accumulates in the
/// operand's dtype, which is never a small float or i4, and is bool just for `any` and `all`.
/// `argmax` and `argmin` give the i64 row-major offset within `axes` of the first NaN, or else of
/// the first extreme. Those two, `max` and `min` need at least one element.
struct Reduce {
  ReduceOp op;
  std::vector<int> axes;
  friend bool operator==(const Reduce&, const Reduce&) = default;
};

/// An inclusive running `sum`, `prod`, `max` or `min`, on the dtypes that Reduce takes.
struct Scan {
  ReduceOp op;
  int axis;
  friend bool operator==(const Scan&, const Scan&) = default;
};

/// Operands: data, and i32 or i64 indices of the result's shape, whose other axes equal the data's.
/// As NumPy's `take_along_axis`. An index out of range reads 0 and is a fault.
struct Gather {
  int axis;
  bool wrap_negative;  ///< Whether -1 means the last element.
  friend bool operator==(const Gather&, const Gather&) = default;
};

/// Operands: data, indices as for Gather, and updates of the indices' shape. The data is f32, f64
/// or an integer of at least 32 bits. An index out of range drops its update and is a fault.
struct ScatterAdd {
  int axis;
  bool wrap_negative;
  friend bool operator==(const ScatterAdd&, const ScatterAdd&) = default;
};

/// Operands: data, an update of the same rank and no larger, and one rank-0 i64 start an axis.
/// An update that does not wholly fit is dropped and is a fault.
struct UpdateSlice {
  friend bool operator==(const UpdateSlice&, const UpdateSlice&) = default;
};

/// The i64 positions that sort the operand along `axis`, stably, with NaN largest and -0.0 equal to
/// 0.0. The result may be shorter along `axis`, and then holds the first of them.
struct ArgSort {
  int axis;
  bool descending;
  friend bool operator==(const ArgSort&, const ArgSort&) = default;
};

/// Operands `[..., M, K]` and `[..., K, N]`, of one dtype and with the same leading axes, give
/// `[..., M, N]`. The result has the dtype in which it accumulates: f32 for small floats, i32 for
/// i8, and else that of the operands, which is f32, f64, i32 or i64.
struct MatMul {
  bool tf32 = false;  ///< Whether f32 operands may lose all but 10 bits of their fractions.
  friend bool operator==(const MatMul&, const MatMul&) = default;
};

/// The softmax of the scores over their last axis, times the values. Its operands are:
/// - the product, a MatMul of queries and keys, `[..., Q, K]`;
/// - the scores, of the product's type, which elementwise nodes make of it;
/// - the mask, bool of that shape or rank 0, where false counts as a score of -inf;
/// - the lengths, i64 `[...]` or rank 0: keys and values from there on are not read;
/// - the values, `[..., K, C]`, in the dtype of the queries and of the result, `[..., Q, C]`.
/// A row whose scores are all -inf gives zeros. No `[..., Q, K]` operand passes through memory.
struct Attention {
  enum Operand : std::uint8_t { kProduct, kScores, kMask, kLengths, kValues };
  friend bool operator==(const Attention&, const Attention&) = default;
};

/// Operands: a signed integer result, and the same operation's in f64, both of the node's shape. It
/// gives the first, and faults where the two show that it has wrapped.
struct OverflowCheck {
  std::string operation;
  friend bool operator==(const OverflowCheck&, const OverflowCheck&) = default;
};

// These two are in custom.hpp.
struct ScalarSource;
struct CustomLaunch;

/// A device function of the user's, on each element. The operands are as for Elementwise.
struct ScalarCall {
  std::shared_ptr<const ScalarSource> function;
  bool operator==(const ScalarCall& other) const;
};

/// A launch of the user's kernel, which reads the operands. It is a rank-0 bool that has no value:
/// only a CustomResult may use it.
struct CustomCall {
  std::shared_ptr<const CustomLaunch> launch;
  bool operator==(const CustomCall& other) const;
};

/// One of the tensors that its operand, a CustomCall, writes.
struct CustomResult {
  int number;
  friend bool operator==(const CustomResult&, const CustomResult&) = default;
};

using Op =
    std::variant<Input, Constant, DimValue, Iota, Elementwise, Reshape, Transpose, Broadcast, Slice,
                 Window, Concat, Reduce, Scan, Gather, ScatterAdd, UpdateSlice, ArgSort, MatMul,
                 Attention, OverflowCheck, ScalarCall, CustomCall, CustomResult>;

struct Node;
using NodePtr = std::shared_ptr<const Node>;

struct Node {
  Op op;
  DType dtype;
  Indices shape;
  std::vector<NodePtr> operands;

  template <class Primitive>
  const Primitive* as() const {
    return std::get_if<Primitive>(&op);
  }

  template <class Primitive>
  bool is() const {
    return std::holds_alternative<Primitive>(op);
  }

  bool is_view() const;
  /// Whether each element depends only on the operands' at the same position.
  bool is_pointwise() const;
  int rank() const { return static_cast<int>(shape.size()); }
  Index size() const { return product(shape); }
};

/// The only way to make a node. It checks nothing: that is the job of `ops/` and of `verify`.
NodePtr make_node(Op op, DType dtype, Indices shape, std::vector<NodePtr> operands = {});

/// "add", "sum", "reshape": the primitive's name in plans and errors.
std::string_view name_of(const Node& node);
std::string_view name_of(ReduceOp op);

/// "bf16[N, 4096]".
std::string type_of(const Node& node);

struct Graph {
  std::string name;
  std::vector<NodePtr> inputs;  ///< Every argument in order, used or not.
  std::vector<NodePtr> outputs;
};

/// The nodes that `roots` need, operands first, in an order that depends only on structure.
/// Throws past kMaxGraphNodes.
std::vector<NodePtr> topological_order(std::span<const NodePtr> roots);

}  // namespace kiln::ir
