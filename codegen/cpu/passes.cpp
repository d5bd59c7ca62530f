#include "codegen/cpu/passes.hpp"

#include <algorithm>

namespace kiln::codegen::cpu {
namespace {

// A value is worth a store and a load if it takes this many instructions.
constexpr int kCostWorthKeeping = 8;

using StepSet = std::vector<bool>;

bool is_anchor(const Step& step) {
  return step.kind == Step::Kind::reduce || step.kind == Step::Kind::scan;
}

// The steps that a point computes for `roots`. Totals and `recalled` values are given.
StepSet needed_for(const Body& body, const std::vector<int>& roots,
                   std::span<const KeptValue> recalled) {
  StepSet needed(body.steps.size());
  for (const int root : roots) {
    needed[root] = true;
  }
  for (int number = static_cast<int>(needed.size()) - 1; number >= 0; --number) {
    const Step& step = body.steps[number];
    if (is_anchor(step) || std::ranges::count(recalled, number, &KeptValue::step) > 0) {
      needed[number] = false;
    }
    for (const int operand : step.operands) {
      needed[operand] = needed[operand] || needed[number];
    }
  }
  return needed;
}

StepSet needed_in(const Body& body, const Pass& pass) {
  std::vector<int> roots;
  for (const int anchor : pass.anchors) {
    roots.push_back(body.steps[anchor].operands[0]);
  }
  for (const Store& store : pass.stores) {
    roots.push_back(store.value);
  }
  return needed_for(body, roots, pass.recalls);
}

// What is the same all along a row is computed outside the loop, and so is free.
int cost_of_steps(const Body& body, const StepSet& steps) {
  StepSet varies(steps.size());
  int cost = 0;
  for (std::size_t number = 0; number < steps.size(); ++number) {
    const Step& step = body.steps[number];
    const auto moves_index = [&](const ir::Axis& axis) {
      return depends_on(step.index, axis.variable);
    };
    varies[number] =
        !is_anchor(step) &&
        (std::ranges::any_of(step.operands, [&](int other) { return varies[other]; }) ||
         std::ranges::any_of(body.columns, moves_index) ||
         (step.mask != kNoStep && varies[step.mask]));
    if (steps[number] && varies[number]) {
      cost += step.kind == Step::Kind::element ? cost_of(step.element) : 1;
    }
  }
  return cost;
}

// Whether each point has an element of its own there, which nothing reads.
bool can_lend_place(const Body& body, const Store& store) {
  const auto moves_it = [&](const ir::Axis& axis) {
    return depends_on(store.offset, axis.variable);
  };
  return store.mask == kNoStep && !body.reads(store.tensor) &&
         std::ranges::all_of(joined(body.rows, body.columns), moves_it);
}

// The value from `earlier` that saves `last` most, such as the exponentials of a softmax.
int best_to_keep(const Body& body, const Pass& earlier, Pass last) {
  const StepSet computed = needed_in(body, earlier);
  const StepSet wanted = needed_in(body, last);
  int best = kNoStep;
  int least_cost = cost_of_steps(body, wanted) - kCostWorthKeeping + 1;
  for (int number = 0; number < std::ssize(body.steps); ++number) {
    const Step& step = body.steps[number];
    if (computed[number] && wanted[number] && step.kind == Step::Kind::element &&
        (step.dtype == f32 || step.dtype == f64)) {
      last.recalls = {{number}};
      if (const int cost = cost_of_steps(body, needed_in(body, last)); cost < least_cost) {
        least_cost = cost;
        best = number;
      }
    }
  }
  return best;
}

void keep_a_value(Assumptions& assumptions, const Body& body, const Nest& nest, Pass& earlier,
                  Pass& last) {
  KeptValue kept = {best_to_keep(body, earlier, last)};
  if (kept.step == kNoStep) {
    return;
  }
  if (nest.is_split() || !assumptions.at_most(nest.padded_points(), kMostKeptPoints)) {
    const auto place = std::ranges::find_if(last.stores, [&](const Store& store) {
      return body.steps[store.value].dtype == body.steps[kept.step].dtype &&
             can_lend_place(body, store);
    });
    if (place == last.stores.end()) {
      return;
    }
    kept.place = *place;
  }
  earlier.keeps.push_back(kept);
  last.recalls.push_back(kept);
}

}  // namespace

std::vector<Pass> plan_passes(Assumptions& assumptions, const Body& body, const Nest& nest) {
  const bool is_scan = body.kind == ir::Group::Kind::scan;
  std::vector<Pass> passes(is_scan ? 1 : body.stages() + 1);
  for (int done = 0; done < body.stages(); ++done) {
    passes[done].anchors = body.anchors(done + 1);
  }
  for (const Store& store : body.stores) {
    if (!store.per_row) {
      passes[is_scan ? 0 : store.stage].stores.push_back(store);
    }
  }
  if (passes.size() > 1) {
    keep_a_value(assumptions, body, nest, passes[passes.size() - 2], passes.back());
  }
  for (Pass& pass : passes) {
    pass.cost = cost_of_steps(body, needed_in(body, pass));
  }
  // Only the first pass waits for memory. The longest of the others hides the next wait best.
  if (passes.size() > 1 && nest.columns.lanes() > 1 && !nest.is_split() && !nest.is_compact &&
      !body.rows.empty()) {
    std::ranges::max_element(passes.begin() + 1, passes.end(), {}, &Pass::cost)->prefetches = true;
  }
  return passes;
}

}  // namespace kiln::codegen::cpu
