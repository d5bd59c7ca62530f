#include "codegen/attention/candidate.hpp"

#include <algorithm>

#include "codegen/cpu/schedule.hpp"
#include "codegen/gpu/schedule.hpp"

namespace kiln::codegen::attention {
namespace {

constexpr int kMaxSplits = 64;

void schedule_body(ProgramBuilder& program, Body body) {
  (program.target().is_gpu() ? schedule_for_gpu : schedule_for_cpu)(program, std::move(body));
}

}  // namespace

int split_count(const Problem& problem, std::int64_t tasks, std::int64_t wanted, int fewest_keys) {
  if (2 * tasks > wanted) {
    return 1;
  }
  const std::int64_t count = std::min(wanted / tasks, problem.estimated_keys() / fewest_keys);
  return static_cast<int>(std::clamp<std::int64_t>(count, 1, kMaxSplits));
}

void launch_in_parts(Problem problem, int splits,
                     const std::function<void(const Problem&)>& launch) {
  if (splits == 1) {
    return launch(problem);
  }
  // With named sizes the count is a parameter, so that their classes share binaries.
  ProgramBuilder& program = problem.program();
  const bool is_fixed = size_of(problem.body().rows).constant() && problem.keys().extent.constant();
  Body combine = problem.split_keys(is_fixed ? ir::Index(splits)
                                             : program.symbols().hide(splits, {2, kMaxSplits}));
  launch(problem);
  schedule_body(program, std::move(combine));
}

void stage_irregular_operands(Problem& problem) {
  for (const Operand operand : {Operand::queries, Operand::keys, Operand::values}) {
    if (!problem.matrix(operand)) {
      schedule_body(problem.program(), problem.stage(operand));
    }
  }
}

}  // namespace kiln::codegen::attention
