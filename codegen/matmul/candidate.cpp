#include "codegen/matmul/candidate.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "codegen/cpu/schedule.hpp"
#include "codegen/gpu/schedule.hpp"
#include "codegen/matmul/convolution.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Index;

constexpr int kMaxSplits = 128;
constexpr int kFewestStepsInSplit = 4;

double elements_of(const Problem& problem, int operand) {
  if (operand == 0 && problem.image() != nullptr) {
    return image_elements(problem);
  }
  const Sizes sizes = problem.sizes();
  return static_cast<double>(sizes.batches) * static_cast<double>(sizes.depth) *
         static_cast<double>(operand == 0 ? sizes.rows : sizes.columns);
}

double result_elements(const Problem& problem) {
  const Sizes sizes = problem.sizes();
  return static_cast<double>(sizes.batches * sizes.rows) * static_cast<double>(sizes.columns);
}

}  // namespace

void emit_chosen(Problem problem, const Candidates& candidates) {
  Choice choice = {.problem = problem.describe()};
  std::ranges::transform(candidates, std::back_inserter(choice.candidates), &Candidate::name);
  const std::size_t chosen = problem.program().choose(std::move(choice));
  candidates[chosen].emit(std::move(problem));
}

double memory_microseconds(const Problem& problem) {
  double bytes = result_elements(problem) * problem.epilogue_bytes();
  for (int operand = 0; operand < problem.operands(); ++operand) {
    bytes += elements_of(problem, operand) * problem.loaded_bytes(operand);
  }
  return bytes / kBytesPerMicrosecond;
}

std::vector<int> split_counts(const Problem& problem, std::int64_t tiles, std::int64_t steps) {
  const std::int64_t processors = problem.program().target().processors;
  const std::int64_t most = std::min<std::int64_t>(steps / kFewestStepsInSplit, kMaxSplits);
  std::vector<int> counts = {1};
  // Those that just fill half of the card, all of it, and all of it twice.
  for (const std::int64_t blocks : {processors / 2, processors, 2 * processors}) {
    const auto count = static_cast<int>(std::min(blocks / tiles, most));
    if (count > counts.back()) {
      counts.push_back(count);
    }
  }
  return counts;
}

double partial_sums_microseconds(const Problem& problem) {
  return result_elements(problem) * problem.products() * dtype_bytes(problem.sum_dtype()) /
         kBytesPerMicrosecond;
}

void launch_in_parts(Problem problem, int splits,
                     const std::function<void(const Problem&, const Index&)>& launch) {
  if (splits == 1) {
    return launch(problem, 1);
  }
  ProgramBuilder& program = problem.program();
  // With named sizes the count is a parameter, so that their classes share binaries.
  const Index count =
      problem.has_fixed_sizes() ? Index(splits) : program.symbols().hide(splits, {2, kMaxSplits});
  Body combine = problem.split_depth(count);
  launch(problem, count);
  (program.target().is_gpu() ? gpu::schedule_reduce : schedule_for_cpu)(program,
                                                                        std::move(combine));
}

void stage_operand(Problem& problem, int operand, DType dtype, bool along_depth) {
  if (operand == 0 && problem.image() != nullptr) {
    return stage_image(problem, dtype);
  }
  ProgramBuilder& program = problem.program();
  const bool turns = along_depth == problem.is_read_along_lines(operand);
  Body copy = problem.stage(operand, dtype, along_depth);
  const auto is_contiguous = [&](const Access& access) {
    return is_contiguous_along(access.offset, copy.rows.back());
  };
  // Rows of uneven length keep their vectors in the schedule that goes a row at a time.
  if (!turns && copy.rows.size() > 1 && std::ranges::all_of(copy.streams(), is_contiguous) &&
      !program.assumptions().divisible(copy.rows.back().extent, gpu::vector_lanes(copy))) {
    copy.kind = ir::Group::Kind::reduce;
    copy.columns = {copy.rows.back()};
    copy.rows.pop_back();
  }
  copy.simplify_axes();
  schedule_for_gpu(program, std::move(copy));
}

double staging_microseconds(const Problem& problem, int operand, DType dtype) {
  const double bytes = problem.loaded_bytes(operand) + dtype_bytes(dtype);
  return kLaunchMicroseconds + elements_of(problem, operand) * bytes / kBytesPerMicrosecond;
}

void face_result(Problem& problem) {
  const Index& offset = problem.body().stores[0].offset;
  if (problem.products() == 1 && problem.image() == nullptr &&
      is_contiguous_along(offset, problem.rows())) {
    problem.swap_sides();
  }
}

}  // namespace kiln::codegen::matmul
