// The ways to do an attention. The first that is offered is taken, unless a tuner has found better.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/attention/problem.hpp"

namespace kiln::codegen::attention {

struct Candidate {
  std::string name;
  std::function<void(Problem)> emit;  ///< Adds the launches.
};

using Candidates = std::vector<Candidate>;

/// These need ordinary sizes, and add nothing if they don't suit the problem or the target.
void add_hopper_candidates(const Problem& problem, Candidates& candidates);
void add_flash_candidates(const Problem& problem, Candidates& candidates);
void add_panel_candidates(const Problem& problem, Candidates& candidates);

/// This suits every problem and target.
void add_row_candidates(const Problem& problem, Candidates& candidates);

/// The parts to cut the keys into so that `tasks` become about `wanted`, none of which has fewer
/// than `fewest_keys`.
int split_count(const Problem& problem, std::int64_t tasks, std::int64_t wanted, int fewest_keys);

/// Runs `launch` on the problem, or on its keys in parts and then a kernel that combines them.
void launch_in_parts(Problem problem, int splits,
                     const std::function<void(const Problem&)>& launch);

/// Has each operand that is not a Matrix copied into one first.
void stage_irregular_operands(Problem& problem);

}  // namespace kiln::codegen::attention
