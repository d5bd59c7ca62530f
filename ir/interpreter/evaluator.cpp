#include "ir/interpreter/evaluator.hpp"

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "ir/verify.hpp"

namespace kiln::ir {
namespace {

HostArray iota(std::int64_t count) {
  HostArray result = HostArray::zeros(i64, {count});
  for (std::int64_t i = 0; i < count; ++i) {
    result.set(i, Scalar::from_integer(i64, i));
  }
  return result;
}

Sizes integers_of(HostOperands scalars) {
  Sizes integers;
  for (const HostArray* scalar : scalars) {
    integers.push_back(scalar->get(0).to_integer());
  }
  return integers;
}

}  // namespace

Evaluator::Evaluator(const Graph& graph, std::span<const HostArray> inputs) {
  verify(graph);
  if (inputs.size() != graph.inputs.size()) {
    fail(ErrorKind::argument, "{} takes {} arguments, but was given {}", graph.name,
         graph.inputs.size(), inputs.size());
  }
  for (std::size_t number = 0; number < inputs.size(); ++number) {
    bind(*graph.inputs[number], inputs[number]);
  }
  for (const Requirement& requirement : requirements(graph)) {
    if (value_of(requirement.non_negative) < 0) {
      fail(ErrorKind::shape, "{}", requirement.message);
    }
  }
}

void Evaluator::bind(const Node& input, const HostArray& array) {
  ensure(std::ssize(array.bytes) == storage_bytes(array.dtype, array.size()),
         "an array's bytes do not match its shape");
  bool fits = array.rank() == input.rank();
  for (int axis = 0; fits && axis < input.rank(); ++axis) {
    if (const Atom* symbol = input.shape[axis].atom()) {
      dimensions_.try_emplace(symbol->name, array.shape[axis]);
    }
    fits = value_of(input.shape[axis]) == array.shape[axis];
  }
  if (!fits || array.dtype != input.dtype) {
    fail(fits ? ErrorKind::dtype : ErrorKind::shape, "'{}' must be {}, but is {}{}",
         input.as<Input>()->name, type_of(input), dtype_name(array.dtype),
         to_string(Indices(array.shape.begin(), array.shape.end())));
  }
  inputs_[&input] = &array;
}

std::int64_t Evaluator::value_of(const Index& index) const {
  return ir::evaluate(index, [this](const Atom& symbol) { return dimensions_.at(symbol.name); });
}

Sizes Evaluator::values_of(const Indices& indices) const {
  Sizes values;
  for (const Index& index : indices) {
    values.push_back(value_of(index));
  }
  return values;
}

HostArray Evaluator::evaluate_view(const Node& node, const HostArray& source) const {
  const Sizes shape = values_of(node.shape);
  if (node.is<Reshape>()) {
    return {source.dtype, shape, source.bytes};
  }
  if (node.is<Broadcast>()) {
    return broadcasted(source, shape);
  }
  if (const auto* transpose = node.as<Transpose>()) {
    return transposed(source, transpose->order);
  }
  Sizes strides = dense_strides(source.shape);
  if (const auto* window = node.as<Window>()) {
    strides.push_back(strides[window->axis] * window->dilation);
    strides[window->axis] *= window->step;
    return copy_strided(source, shape, strides);
  }
  const auto& slice = std::get<Slice>(node.op);
  std::int64_t offset = 0;
  for (int axis = 0; axis < source.rank(); ++axis) {
    offset += value_of(slice.start[axis]) * strides[axis];
    // A step that is never taken may be large enough to overflow.
    strides[axis] *= shape[axis] > 1 ? slice.step[axis] : 0;
  }
  return copy_strided(source, shape, strides, offset);
}

HostArray Evaluator::evaluate(const Node& node, HostOperands operands) {
  if (node.is_view()) {
    return evaluate_view(node, *operands[0]);
  }
  const Sizes shape = values_of(node.shape);
  if (const auto* elementwise = node.as<Elementwise>()) {
    return map_elements(elementwise->op, node.dtype, shape, operands);
  }
  if (const auto* constant = node.as<Constant>()) {
    return HostArray::of(constant->value);
  }
  if (const auto* dim = node.as<DimValue>()) {
    return HostArray::of(Scalar::from_integer(i64, value_of(dim->value)));
  }
  if (node.is<Iota>()) {
    return iota(shape[0]);
  }
  if (const auto* concat = node.as<Concat>()) {
    return concatenated(operands, concat->axis, shape);
  }
  if (const auto* reduce = node.as<Reduce>()) {
    return reduced(*reduce, *operands[0]);
  }
  if (const auto* scan = node.as<Scan>()) {
    return scanned(*scan, *operands[0]);
  }
  if (const auto* gather = node.as<Gather>()) {
    return gathered(*gather, *operands[0], *operands[1], fault_);
  }
  if (const auto* scatter = node.as<ScatterAdd>()) {
    return scattered(*scatter, *operands[0], *operands[1], *operands[2], fault_);
  }
  if (node.is<UpdateSlice>()) {
    return updated(*operands[0], *operands[1], integers_of(operands.subspan(2)), fault_);
  }
  if (const auto* sort = node.as<ArgSort>()) {
    return sorting_positions(*sort, *operands[0], shape[sort->axis]);
  }
  if (node.is<MatMul>()) {
    return multiplied(*operands[0], *operands[1], node.dtype);
  }
  if (node.is<Attention>()) {
    return attended(operands, shape);
  }
  if (node.is<OverflowCheck>()) {
    return *operands[0];
  }
  if (node.is<ScalarCall>() || node.is<CustomCall>()) {
    fail(ErrorKind::unavailable, "the interpreter can't run the C++ of a {}", name_of(node));
  }
  ensure(node.is<Input>(), "the interpreter does not know this primitive");
  return *inputs_.at(&node);
}

}  // namespace kiln::ir
