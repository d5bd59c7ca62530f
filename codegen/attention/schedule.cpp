#include "codegen/attention/schedule.hpp"

#include <algorithm>

#include "codegen/attention/candidate.hpp"

namespace kiln::codegen {

void schedule_attention(ProgramBuilder& program, Body body) {
  using namespace attention;
  Problem problem(program, std::move(body));
  Candidates candidates;
  if (problem.has_ordinary_sizes() && program.target().is_gpu()) {
    add_flash_candidates(problem, candidates);
    add_hopper_candidates(problem, candidates);
  } else if (problem.has_ordinary_sizes()) {
    add_panel_candidates(problem, candidates);
  }
  // A tuner holds the others' results against those of the last.
  add_row_candidates(problem, candidates);
  Choice choice = {.problem = problem.describe()};
  std::ranges::transform(candidates, std::back_inserter(choice.candidates), &Candidate::name);
  const std::size_t chosen = candidates.size() == 1 ? 0 : program.choose(std::move(choice));
  candidates[chosen].emit(std::move(problem));
}

}  // namespace kiln::codegen
