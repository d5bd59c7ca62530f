#include "codegen/matmul/schedule.hpp"

#include <algorithm>

#include "codegen/gpu/schedule.hpp"
#include "codegen/matmul/candidate.hpp"

namespace kiln::codegen {
namespace matmul {
namespace {

constexpr double kInstructionsPerMicrosecond = 1.6e7;

void emit_reduction(const Problem& problem) {
  gpu::schedule_reduce(problem.program(), problem.as_reduction());
}

// A sum for each element is as quick as can be where no operand is used twice, as with a vector.
Candidate reduction(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  const double terms = static_cast<double>(sizes.batches * sizes.rows) *
                       static_cast<double>(sizes.columns * sizes.depth) * problem.products();
  const Body& body = problem.body();
  const double bytes = std::max(problem.loaded_bytes(0), problem.loaded_bytes(1));
  const double instructions = body.steps[body.products[0].sum].cost;
  const double each =
      std::max(bytes / kBytesPerMicrosecond, instructions / 2 / kInstructionsPerMicrosecond);
  return {std::string(kPlainMatmul),
          kLaunchMicroseconds + std::max(terms * each, memory_microseconds(problem)),
          emit_reduction};
}

}  // namespace
}  // namespace matmul

void schedule_matmul(ProgramBuilder& program, Body body) {
  using namespace matmul;
  Problem problem(program, std::move(body));
  if (!problem.has_ordinary_sizes()) {
    return emit_reduction(problem);
  }
  face_result(problem);
  Candidates candidates;
  add_hopper_candidates(problem, candidates);
  if (candidates.empty()) {
    add_tiled_candidates(problem, candidates);
  }
  if (problem.image() == nullptr) {
    add_streamed_candidates(problem, candidates);
  }
  candidates.push_back(reduction(problem));
  std::ranges::stable_sort(candidates, {}, &Candidate::microseconds);
  emit_chosen(std::move(problem), candidates);
}

}  // namespace kiln::codegen
