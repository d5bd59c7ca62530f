#include "codegen/cpu/matmul.hpp"

#include <optional>

#include "codegen/cpu/nest.hpp"
#include "codegen/cpu/schedule.hpp"
#include "codegen/matmul/candidate.hpp"

namespace kiln::codegen::cpu {
namespace {

using matmul::Problem;

// Dot products compute the right operand afresh for every few rows, which is cheap if it is a load.
constexpr int kMostDotRows = 8;
constexpr int kMostPlainDotRows = 16;
// Along less than this, adding up the lanes of a dot product costs more than packing does.
constexpr int kShortestDot = 64;
// With fewer sums than this there is too little for the threads, unless the depth is split.
constexpr int kFewestDotColumns = 32;

void schedule_as_reduction(const Problem& problem) {
  schedule_for_cpu(problem.program(), problem.as_reduction());
}

bool has_plain_right(const Problem& problem) {
  return problem.body().steps[problem.step_of(1)].kind == Step::Kind::load;
}

bool has_rows_for_dots(const Problem& problem) {
  return problem.program().assumptions().at_most(
      problem.rows().extent, has_plain_right(problem) ? kMostPlainDotRows : kMostDotRows);
}

// The problem with its few lines as the rows, if it is one for dot products.
std::optional<Problem> as_dot_products(Problem problem) {
  for (int operand = 0; operand < problem.operands(); ++operand) {
    if (problem.is_read_along_lines(operand)) {
      return std::nullopt;
    }
  }
  if (problem.products() == 1 && !has_rows_for_dots(problem)) {
    problem.swap_sides();
  }
  const matmul::Sizes sizes = problem.sizes();
  const bool suits = has_rows_for_dots(problem) && sizes.depth >= kShortestDot &&
                     sizes.batches * sizes.columns >= kFewestDotColumns;
  return suits ? std::optional(std::move(problem)) : std::nullopt;
}

// A reduction does as well if there is next to no work, or if the larger operand is used once and
// needs no unpacking.
bool is_worth_packing(const Problem& problem) {
  Assumptions& assumptions = problem.program().assumptions();
  const Body& body = problem.body();
  const bool unpacks_across = !has_plain_right(problem) && problem.is_read_along_lines(1);
  return (size_of(body.rows) * problem.depth().extent).range().max > kLargestCompactSize &&
         (unpacks_across || !assumptions.at_most(problem.rows().extent, 1)) &&
         !assumptions.at_most(problem.columns().extent, 1);
}

}  // namespace

void schedule_product(Problem problem) {
  if (size_of(problem.body().rows) * problem.depth().extent == 0) {
    return schedule_as_reduction(problem);
  }
  matmul::face_result(problem);
  matmul::Candidates candidates = {{.name = "a reduction", .emit = schedule_as_reduction}};
  candidates.insert(is_worth_packing(problem) ? candidates.begin() : candidates.end(),
                    {.name = "packed", .emit = schedule_packed_product});
  if (const std::optional<Problem> dots = as_dot_products(problem)) {
    candidates.insert(candidates.begin(),
                      {.name = "dot products",
                       .emit = [dots = *dots](const Problem&) { schedule_dot_products(dots); }});
  }
  matmul::emit_chosen(std::move(problem), candidates);
}

}  // namespace kiln::codegen::cpu
