// The ways to do a matmul. On a GPU each template offers its configurations with a guess at their
// times, and the quickest is taken unless a tuner has found better.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/matmul/problem.hpp"

namespace kiln::codegen::matmul {

struct Candidate {
  std::string name;
  double microseconds = 0;
  std::function<void(Problem)> emit;  ///< Adds the launches.
};

using Candidates = std::vector<Candidate>;

/// Emits the first candidate, unless a tuner has chosen another.
void emit_chosen(Problem problem, const Candidates& candidates);

/// Each of these adds nothing if its template does not suit the problem or the target.
void add_hopper_candidates(const Problem& problem, Candidates& candidates);
void add_tiled_candidates(const Problem& problem, Candidates& candidates);
void add_streamed_candidates(const Problem& problem, Candidates& candidates);

// The guesses use an H100's figures for every card: only their order matters.
inline constexpr double kLaunchMicroseconds = 2;
inline constexpr double kClocksPerMicrosecond = 1650;
inline constexpr double kBytesPerMicrosecond = 2.95e6;

/// The time that reading the operands and writing the result takes.
double memory_microseconds(const Problem& problem);

/// The numbers of parts worth cutting a depth of `steps` into when there are only `tiles`, from 1.
std::vector<int> split_counts(const Problem& problem, std::int64_t tiles, std::int64_t steps);
/// What each part adds.
double partial_sums_microseconds(const Problem& problem);

/// Runs `launch` on the problem, or on its depth in parts and then a kernel that combines them.
/// With parts, the problem's first batch axis counts them.
void launch_in_parts(Problem problem, int splits,
                     const std::function<void(const Problem&, const ir::Index& splits)>& launch);

/// Adds the launch that copies an operand into a form that a template can read.
void stage_operand(Problem& problem, int operand, DType dtype, bool along_depth);
double staging_microseconds(const Problem& problem, int operand, DType dtype);

/// Makes the columns the axis along which the result is contiguous, if that can be done.
void face_result(Problem& problem);

}  // namespace kiln::codegen::matmul
