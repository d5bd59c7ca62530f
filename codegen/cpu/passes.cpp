#include "codegen/cpu/passes.hpp"

#include <algorithm>

#include "base/dtype.hpp"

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
  const auto reads_it = [&](const Step& step) {
    return step.kind == Step::Kind::load && step.number == store.tensor;
  };
  const auto moves_it = [&](const ir::Axis& axis) {
    return depends_on(store.offset, axis.variable);
  };
  return store.mask == kNoStep && is_float(body.steps[store.value].dtype) &&
         std::ranges::none_of(body.steps, reads_it) &&
         std::ranges::all_of(joined(body.rows, body.columns), moves_it);
}

// Keeps the value that saves the last pass most, such as the exponentials of a softmax.
void keep_a_value(const Body& body, Pass& earlier, Pass& last, const Store& place) {
  const StepSet computed = needed_in(body, earlier);
  const StepSet wanted = needed_in(body, last);
  KeptValue best = {.place = place};
  int least_cost = cost_of_steps(body, wanted) - kCostWorthKeeping + 1;
  for (int step = 0; step < std::ssize(body.steps); ++step) {
    if (!computed[step] || !wanted[step] || body.steps[step].kind != Step::Kind::element ||
        body.steps[step].dtype != body.steps[place.value].dtype) {
      continue;
    }
    last.recalls.push_back({step, place});
    const int cost = cost_of_steps(body, needed_in(body, last));
    last.recalls.pop_back();
    if (cost < least_cost) {
      least_cost = cost;
      best.step = step;
    }
  }
  if (best.step != kNoStep) {
    earlier.keeps.push_back(best);
    last.recalls.push_back(best);
  }
}

}  // namespace

std::vector<Pass> plan_passes(const Body& body) {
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
    for (const Store& store : passes.back().stores) {
      if (can_lend_place(body, store)) {
        keep_a_value(body, passes[passes.size() - 2], passes.back(), store);
      }
    }
  }
  for (Pass& pass : passes) {
    pass.cost = cost_of_steps(body, needed_in(body, pass));
  }
  return passes;
}

}  // namespace kiln::codegen::cpu
