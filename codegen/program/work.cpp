#include "codegen/program/work.hpp"

#include <algorithm>
#include <set>

#include "base/dtype.hpp"
#include "kiln/error.hpp"

namespace kiln::codegen {
namespace {

// A figure too large for 64 bits is left out, rather than keep a program from compiling.
template <class Count>
ir::Index unless_too_large(const Count& count) {
  try {
    return count();
  } catch (const Error&) {
    return 0;
  }
}

ir::Index arithmetic_of(const ir::Node& node) {
  if (node.is<ir::MatMul>()) {
    return node.size() * node.operands[0]->shape.back() * 2;
  }
  if (node.is<ir::Attention>()) {
    return node.size() * node.operands[ir::Attention::kProduct]->shape.back() * 2;
  }
  if (node.is<ir::Reduce>() || node.is<ir::Scan>()) {
    return node.operands[0]->size();
  }
  if (node.is<ir::ScatterAdd>()) {
    return node.operands[2]->size();
  }
  const auto* elementwise = node.as<ir::Elementwise>();
  return elementwise != nullptr && elementwise->op != ir::ElementOp::cast ? node.size() : 0;
}

}  // namespace

void describe_work(const ir::Group& group, Body& body) {
  body.description = describe(group);
  body.operations = unless_too_large([&] {
    ir::Index total = 0;
    for (const ir::Node* member : group.members) {
      total = total + arithmetic_of(*member);
    }
    return total;
  });
  if (!group.products.empty()) {
    body.multiplies = group.products.front()->operands.back()->dtype;
  }
}

plan::Work work_of(ProgramBuilder& program, const Body& body, std::span<const Binding> bindings,
                   std::span<const int> written) {
  plan::Work work;
  if (body.operations != 0) {
    work.operations = program.symbols().formula(body.operations);
    work.multiplies = body.multiplies;
  }
  const std::vector<Access> accesses = body.accesses();
  // A slice or a gather touches less than the whole of its tensor. Scratch has no accesses.
  const auto add = [&](int number, bool writes, std::int64_t count) {
    const Tensor& tensor = program.tensor(number);
    const ir::Index bytes = unless_too_large([&] {
      const ir::Index most = size_of(body.rows) * size_of(body.columns) * count;
      return (count == 0 ? tensor.span : min(tensor.span, most)) * dtype_bytes(tensor.dtype);
    });
    const bool is_temporary = tensor.source == plan::Parameter::Source::temporary;
    work.traffic.push_back({.source = tensor.source,
                            .number = is_temporary ? number : tensor.number,
                            .written = writes,
                            .bytes = program.symbols().formula(bytes)});
  };
  std::set<int> seen;
  for (const Binding& binding : bindings) {
    if (binding.kind != Binding::Kind::tensor || !seen.insert(binding.number).second) {
      continue;
    }
    const auto stores = std::ranges::count(body.stores, binding.number, &Store::tensor);
    const auto loads = std::ranges::count(accesses, binding.number, &Access::tensor) - stores;
    const bool is_written = std::ranges::find(written, binding.number) != written.end();
    if (loads > 0 || !is_written) {
      add(binding.number, false, loads);
    }
    if (is_written) {
      add(binding.number, true, stores);
    }
  }
  return work;
}

}  // namespace kiln::codegen
