#include "ir/verify.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "base/limits.hpp"
#include "ir/attention.hpp"
#include "ir/conditions.hpp"
#include "ir/custom.hpp"

namespace kiln::ir {
namespace {

/// The rules of one node that hold whatever the named dimensions are.
class Rules {
 public:
  explicit Rules(const Node& node) : node_(node) {}

  void check() const {
    expect(node_.rank() <= kMaxRank, "the result has too many axes");
    expect(std::ranges::all_of(node_.shape, &Index::is_uniform), "a size holds a variable");
    std::visit([this](const auto& primitive) { check(primitive); }, node_.op);
  }

 private:
  void expect(bool holds, std::string_view what, ErrorKind kind = ErrorKind::shape) const {
    if (!holds) {
      fail(kind, "{}: {}", describe(node_), what);
    }
  }

  void expect_dtype(bool holds, std::string_view what) const {
    expect(holds, what, ErrorKind::dtype);
  }

  void expect_operands(int count) const {
    expect(std::ssize(node_.operands) == count, "the number of operands is wrong",
           ErrorKind::argument);
  }

  void expect_axis(int axis) const {
    expect(axis >= 0 && axis < operand(0).rank(), "the axis is out of range");
  }

  void expect_result_dtype(const Node& other) const {
    expect_dtype(other.dtype == node_.dtype, "an operand's dtype is not the result's");
  }

  void expect_view() const {
    expect_operands(1);
    expect_result_dtype(operand(0));
  }

  void expect_same_off_axis(std::span<const Index> a, std::span<const Index> b, int axis) const {
    expect(a.size() == b.size(), "the ranks differ");
    for (int other = 0; other < std::ssize(a); ++other) {
      expect(other == axis || a[other] == b[other], "the sizes of the other axes differ");
    }
  }

  void expect_accumulator(ReduceOp op) const {
    const DType dtype = operand(0).dtype;
    expect_dtype(!is_small_float(dtype) && dtype != i4, "this dtype must be widened first");
    expect_dtype((dtype == boolean) == (op == ReduceOp::any || op == ReduceOp::all),
                 "bool goes with any and all, and only with them");
  }

  void expect_indices(int axis) const {
    expect_result_dtype(operand(0));
    expect_axis(axis);
    expect_dtype(operand(1).dtype == i32 || operand(1).dtype == i64, "indices must be i32 or i64");
    expect_same_off_axis(operand(0).shape, operand(1).shape, axis);
  }

  const Node& operand(std::size_t number) const { return *node_.operands[number]; }

  void check(const Input& /*input*/) const {
    expect_operands(0);
    for (const Index& size : node_.shape) {
      const Atom* atom = size.atom();
      expect(size.constant() || (atom != nullptr && atom->is_leaf()),
             "each size must be a number or a name");
    }
  }

  void check(const Constant& constant) const {
    expect_operands(0);
    expect(node_.rank() == 0, "a constant has rank 0");
    expect_dtype(constant.value.dtype == node_.dtype, "the value has another dtype");
    const int width = node_.dtype == boolean ? 1 : dtype_bits(node_.dtype);
    expect_dtype(constant.value.bits >> (width - 1) <= 1, "the value is too wide for its dtype");
  }

  void check(const DimValue& dim) const {
    expect_operands(0);
    expect(node_.rank() == 0, "a dimension has rank 0");
    expect(dim.value.is_uniform(), "the value holds a variable");
    expect_dtype(node_.dtype == i64, "a dimension is i64");
  }

  void check(const Iota& /*iota*/) const {
    expect_operands(0);
    expect(node_.rank() == 1, "the result must have rank 1");
    expect_dtype(node_.dtype == i64, "the result must be i64");
  }

  void check(const Elementwise& elementwise) const {
    const ElementOp op = elementwise.op;
    expect_operands(arity_of(op));
    const DType dtype = node_.operands.back()->dtype;
    expect_dtype(accepts(op, dtype), "the operation is not defined on this dtype");
    for (std::size_t number = 0; number < node_.operands.size(); ++number) {
      const Node& each = operand(number);
      expect(each.rank() == 0 || each.shape == node_.shape,
             "each operand must have the result's shape, or rank 0");
      if (op == ElementOp::where && number == 0) {
        expect_dtype(each.dtype == boolean, "the condition must be bool");
      } else {
        expect_dtype(each.dtype == dtype, "the operands' dtypes differ");
      }
    }
    if (op == ElementOp::bitcast) {
      expect_dtype(accepts(op, node_.dtype) && dtype_bits(dtype) == dtype_bits(node_.dtype),
                   "the result must be a number of the same width");
    } else if (op != ElementOp::cast) {
      expect_dtype(node_.dtype == (is_comparison(op) ? boolean : dtype),
                   "the result's dtype is wrong");
    }
  }

  void check(const Reshape& /*reshape*/) const { expect_view(); }

  void check(const Transpose& transpose) const {
    expect_view();
    std::vector<int> axes(operand(0).shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    expect(std::ranges::is_permutation(transpose.order, axes), "each axis must be named once");
    expect(node_.rank() == operand(0).rank(), "the ranks differ");
    for (const int axis : axes) {
      expect(node_.shape[axis] == operand(0).shape[transpose.order[axis]],
             "the result's shape is wrong");
    }
  }

  void check(const Broadcast& /*broadcast*/) const {
    expect_view();
    const int added = node_.rank() - operand(0).rank();
    expect(added >= 0, "the result has fewer axes");
    for (int axis = 0; axis < operand(0).rank(); ++axis) {
      const Index& size = operand(0).shape[axis];
      expect(size == 1 || size == node_.shape[added + axis], "only an axis of size 1 stretches");
    }
  }

  void check(const Slice& slice) const {
    expect_view();
    const std::size_t rank = operand(0).shape.size();
    expect(node_.shape.size() == rank && slice.start.size() == rank && slice.step.size() == rank,
           "each axis needs one start, step and size");
    expect(std::ranges::all_of(slice.start, &Index::is_uniform), "a start holds a variable");
    expect(std::ranges::count(slice.step, 0) == 0, "a step is 0");
  }

  void check(const Window& window) const {
    expect_view();
    expect_axis(window.axis);
    expect(window.step > 0 && window.dilation > 0, "the step and the dilation must be positive");
    expect(node_.rank() == operand(0).rank() + 1, "the result must have one more axis");
    expect_same_off_axis(operand(0).shape, std::span(node_.shape).first(operand(0).shape.size()),
                         window.axis);
  }

  void check(const Concat& concat) const {
    expect(!node_.operands.empty(), "there is nothing to join", ErrorKind::argument);
    expect_axis(concat.axis);
    Index length = 0;
    for (const NodePtr& piece : node_.operands) {
      expect_result_dtype(*piece);
      expect_same_off_axis(piece->shape, node_.shape, concat.axis);
      length = length + piece->shape[concat.axis];
    }
    expect(length == node_.shape[concat.axis], "the lengths do not add up to the result's");
  }

  void check(const Reduce& reduce) const {
    expect_operands(1);
    expect_accumulator(reduce.op);
    Indices shape = operand(0).shape;
    int previous = -1;
    for (const int axis : reduce.axes) {
      expect_axis(axis);
      expect(axis > previous, "the axes must ascend");
      shape[axis] = 1;
      previous = axis;
    }
    expect(shape == node_.shape, "the reduced axes must stay, with size 1");
    const bool gives_position = reduce.op == ReduceOp::argmax || reduce.op == ReduceOp::argmin;
    expect_dtype(node_.dtype == (gives_position ? i64 : operand(0).dtype),
                 "the result's dtype is wrong");
  }

  void check(const Scan& scan) const {
    expect_operands(1);
    expect(scan.op <= ReduceOp::min, "only sum, prod, max and min can run", ErrorKind::argument);
    expect_accumulator(scan.op);
    expect_result_dtype(operand(0));
    expect_axis(scan.axis);
    expect(node_.shape == operand(0).shape, "the result must have the operand's shape");
  }

  void check(const Gather& gather) const {
    expect_operands(2);
    expect_indices(gather.axis);
    expect(node_.shape == operand(1).shape, "the result must have the indices' shape");
  }

  void check(const ScatterAdd& scatter) const {
    expect_operands(3);
    expect_indices(scatter.axis);
    expect_result_dtype(operand(2));
    expect_dtype(dtype_bits(node_.dtype) >= 32, "the data must be at least 32 bits wide");
    expect(operand(2).shape == operand(1).shape, "the updates must have the indices' shape");
    expect(node_.shape == operand(0).shape, "the result must have the data's shape");
  }

  void check(const UpdateSlice& /*update*/) const {
    expect_operands(2 + node_.rank());
    expect_result_dtype(operand(0));
    expect_result_dtype(operand(1));
    expect(node_.shape == operand(0).shape, "the result must have the data's shape");
    expect(operand(1).rank() == node_.rank(), "the update must have the data's rank");
    for (const NodePtr& start : std::span(node_.operands).subspan(2)) {
      expect(start->rank() == 0, "a start must have rank 0");
      expect_dtype(start->dtype == i64, "a start must be i64");
    }
  }

  void check(const ArgSort& sort) const {
    expect_operands(1);
    expect_axis(sort.axis);
    expect_same_off_axis(operand(0).shape, node_.shape, sort.axis);
    expect_dtype(node_.dtype == i64, "the result must be i64");
  }

  void check(const MatMul& matmul) const {
    expect_operands(2);
    const int rank = node_.rank();
    expect(rank >= 2, "the result must have at least two axes");
    expect_same_off_axis(operand(0).shape, node_.shape, rank - 1);
    expect_same_off_axis(operand(1).shape, node_.shape, rank - 2);
    expect(operand(0).shape[rank - 1] == operand(1).shape[rank - 2], "the inner sizes differ");
    const DType dtype = operand(0).dtype;
    expect_dtype(operand(1).dtype == dtype, "the operands' dtypes differ");
    expect_dtype(is_float(dtype) || dtype == i8 || dtype == i32 || dtype == i64,
                 "the operands must be floats, i8, i32 or i64");
    expect_dtype(node_.dtype == (is_small_float(dtype) ? f32 : (dtype == i8 ? i32 : dtype)),
                 "the result's dtype is wrong");
    expect_dtype(!matmul.tf32 || dtype == f32, "only f32 can be cut to TF32");
  }

  void check(const Attention& /*attention*/) const {
    expect_operands(5);
    const Node& product = operand(Attention::kProduct);
    const Node& scores = operand(Attention::kScores);
    const Node& mask = operand(Attention::kMask);
    const Node& lengths = operand(Attention::kLengths);
    const Node& values = operand(Attention::kValues);
    expect(product.is<MatMul>(), "the first operand must be a matmul", ErrorKind::argument);
    const int rank = product.rank();
    expect_same_off_axis(product.shape, node_.shape, rank - 1);
    expect_same_off_axis(values.shape, node_.shape, rank - 2);
    expect(values.shape[rank - 2] == product.shape.back(), "each key needs one value");
    expect(scores.shape == product.shape && (mask.rank() == 0 || mask.shape == product.shape),
           "the scores and the mask must have the product's shape");
    expect(
        lengths.rank() == 0 || lengths.shape == Indices(node_.shape.begin(), node_.shape.end() - 2),
        "the lengths must have the shape of the leading axes, or rank 0");
    expect_result_dtype(values);
    expect_result_dtype(*product.operands[0]);
    expect_dtype(is_float(node_.dtype) && dtype_bits(node_.dtype) >= 16,
                 "the values must be f16, bf16, f32 or f64");
    expect_dtype(scores.dtype == product.dtype && mask.dtype == boolean && lengths.dtype == i64,
                 "the dtype of the scores, the mask or the lengths is wrong");
    expect(std::ssize(score_steps(node_.operands[Attention::kProduct],
                                  node_.operands[Attention::kScores])) <= kMaxScoreSteps,
           "the scores take too many operations", ErrorKind::argument);
  }

  void check(const OverflowCheck& /*check*/) const {
    expect_operands(2);
    expect_result_dtype(operand(0));
    expect_dtype(is_signed_integer(node_.dtype) && operand(1).dtype == f64,
                 "it compares a signed integer with an f64");
    expect(operand(0).shape == node_.shape && operand(1).shape == node_.shape, "the shapes differ");
  }

  void check(const ScalarCall& /*call*/) const {
    const auto is_plain = [](DType dtype) { return !is_small_float(dtype) && dtype != i4; };
    expect_dtype(is_plain(node_.dtype), "C++ has no type for the result");
    for (const NodePtr& each : node_.operands) {
      expect(each->rank() == 0 || each->shape == node_.shape,
             "each operand must have the result's shape, or rank 0");
      expect_dtype(is_plain(each->dtype), "C++ has no type for an operand");
    }
  }

  void check(const CustomCall& /*call*/) const { expect(node_.rank() == 0, "a call has rank 0"); }

  void check(const CustomResult& result) const {
    expect_operands(1);
    expect(operand(0).is<CustomCall>(), "the operand must be a call", ErrorKind::argument);
    const auto& declared = operand(0).as<CustomCall>()->launch->results.at(result.number);
    expect(declared.dtype == node_.dtype && declared.shape == node_.shape,
           "the call declares another type");
  }

  const Node& node_;
};

void for_each_dimension(const Node& node, const std::function<void(const AtomPtr&)>& visit) {
  for (const Index& size : node.shape) {
    for_each_leaf(size, visit);
  }
  if (const auto* dim = node.as<DimValue>()) {
    for_each_leaf(dim->value, visit);
  } else if (const auto* slice = node.as<Slice>()) {
    for (const Index& start : slice->start) {
      for_each_leaf(start, visit);
    }
  } else if (const auto* call = node.as<CustomCall>()) {
    for (const Index& size : call->launch->sizes()) {
      for_each_leaf(size, visit);
    }
  }
}

}  // namespace

void verify(const Node& node) {
  Rules(node).check();
  for (const Requirement& requirement : unproven_conditions(node)) {
    if (provably_less(requirement.non_negative, 0)) {
      fail(ErrorKind::shape, "{}", requirement.message);
    }
  }
}

void verify(const Graph& graph) {
  std::unordered_set<const Node*> inputs;
  std::unordered_set<std::string_view> dimensions;
  for (const NodePtr& input : graph.inputs) {
    if (!input->is<Input>() || !inputs.insert(input.get()).second) {
      fail(ErrorKind::argument, "{}: each argument must be an input of its own", graph.name);
    }
    verify(*input);
    for_each_dimension(*input, [&](const AtomPtr& atom) { dimensions.insert(atom->name); });
  }
  for (const NodePtr& node : topological_order(graph.outputs)) {
    verify(*node);
    if (node->is<Input>() && !inputs.contains(node.get())) {
      fail(ErrorKind::argument, "{}: '{}' is used but is not an argument", graph.name,
           node->as<Input>()->name);
    }
    for_each_dimension(*node, [&](const AtomPtr& atom) {
      if (!dimensions.contains(atom->name)) {
        fail(ErrorKind::shape, "{}: the dimension {} is in no argument's shape", graph.name,
             atom->name);
      }
    });
  }
}

std::vector<Requirement> requirements(const Graph& graph) {
  const auto hash = [](const Index& index) { return index.hash(); };
  std::unordered_set<Index, decltype(hash)> seen;
  std::vector<Requirement> all;
  for (const NodePtr& node : topological_order(graph.outputs)) {
    for (Requirement& requirement : unproven_conditions(*node)) {
      if (seen.insert(requirement.non_negative).second) {
        all.push_back(std::move(requirement));
      }
    }
  }
  return all;
}

}  // namespace kiln::ir
