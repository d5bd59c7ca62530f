#include "codegen/in_place.hpp"

#include <algorithm>

namespace kiln::codegen {
namespace {

bool is_load_of(const Step& step, int tensor) {
  return step.kind == Step::Kind::load && step.number == tensor;
}

// Each element is then read only by the thread that overwrites it, and before it does.
bool reads_only_where_it_writes(const Body& body, const Store& store, int argument) {
  const bool row_is_shared = store.per_row && !std::ranges::all_of(body.stores, &Store::per_row);
  return std::ranges::none_of(body.steps, [&](const Step& step) {
    return is_load_of(step, argument) &&
           (step.index != store.offset || row_is_shared || body.kind == ir::Group::Kind::sort);
  });
}

bool is_idle(const Body& body, const Store& store) {
  const Step& value = body.steps[store.value];
  return is_load_of(value, store.tensor) && value.index == store.offset && !store.accumulates;
}

Body copy_body(const Tensor& tensor, int from, int to) {
  Body body = {.sizes = {tensor.span}, .description = "a copy"};
  const ir::Index element = ir::add_axes(body.rows, ir::Indices{tensor.span})[0];
  body.steps.push_back(
      {.kind = Step::Kind::load, .dtype = tensor.dtype, .index = element, .number = from});
  body.stores.push_back({.tensor = to, .offset = element, .value = 0});
  return body;
}

}  // namespace

bool write_in_place(ProgramBuilder& program, std::vector<Body>& bodies, int result, int argument) {
  const auto store_in = [&](Body& body) {
    return std::ranges::find(body.stores, result, &Store::tensor);
  };
  const auto writer =
      std::ranges::find_if(bodies, [&](Body& body) { return store_in(body) != body.stores.end(); });
  // An i4 tensor is read as signed bytes and written as unsigned ones.
  if (program.tensor(result).dtype != program.tensor(argument).dtype ||
      !reads_only_where_it_writes(*writer, *store_in(*writer), argument) ||
      std::any_of(writer + 1, bodies.end(),
                  [&](const Body& body) { return body.reads(argument); })) {
    const Tensor destination = program.tensor(result);
    program.tensor(result) = {.dtype = destination.dtype, .span = destination.span};
    bodies.push_back(copy_body(destination, result, program.add_tensor(destination)));
    return false;
  }
  // One tensor under two names would break the kernel IR's rule that buffers don't overlap.
  for (Body& body : bodies) {
    for (Step& step : body.steps) {
      step.number = is_load_of(step, result) ? argument : step.number;
    }
    for (Store& store : body.stores) {
      if (store.tensor == result) {
        store.tensor = argument;
        store.stage = body.stages();
      }
    }
    std::erase_if(body.stores, [&](const Store& store) { return is_idle(body, store); });
  }
  std::erase_if(bodies, [](const Body& body) { return body.stores.empty(); });
  return true;
}

}  // namespace kiln::codegen
