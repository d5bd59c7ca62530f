// Which tiles to try on Hopper, and a model of their times.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/matmul/candidate.hpp"
#include "codegen/matmul/hopper.hpp"

namespace kiln::codegen::matmul {
namespace {

constexpr int kWidestInstruction = 256;
constexpr int kMostRegistersOfGroup = 192;

class HopperModel {
 public:
  explicit HopperModel(const Problem& problem)
      : problem_(problem),
        sizes_(problem.sizes()),
        processors_(problem.program().target().processors),
        steps_(
            ceil_div(sizes_.depth * dtype_bytes(problem.input_dtype()), HopperShape::kStepBytes)),
        sums_in_runs_(is_small_float(problem.input_dtype()) &&
                      dtype_bytes(problem.input_dtype()) == 1),
        right_along_depth_(hopper_operand(problem, 1).along_depth),
        memory_(memory_microseconds(problem)),
        split_(split_microseconds(problem, 2) - kLaunchMicroseconds),
        epilogue_bytes_(problem.epilogue_bytes()) {
    for (int operand = 0; operand < problem.operands(); ++operand) {
      if (hopper_operand(problem, operand).is_staged) {
        staging_ += staging_microseconds(problem, operand, problem.input_dtype());
      }
    }
  }

  void add_candidates(Candidates& candidates) const {
    for (const bool take_turns : {false, true}) {
      for (const int slabs : {1, 2}) {
        for (int columns = 32; columns <= kWidestInstruction; columns += 32) {
          for (const auto& [down, across] : {std::pair(1, 1), std::pair(2, 1), std::pair(1, 2)}) {
            add({slabs, columns, take_turns, down, across}, candidates);
          }
        }
      }
    }
  }

 private:
  std::int64_t tiles(const HopperShape& shape) const {
    return ceil_div(sizes_.rows, std::int64_t{shape.rows()} * shape.cluster_rows) *
           ceil_div(sizes_.columns, std::int64_t{shape.columns} * shape.cluster_columns) *
           sizes_.batches * shape.cluster();
  }

  bool is_sensible(const HopperShape& shape) const {
    const int width = shape.columns * problem_.products();
    const int registers = (shape.slabs + (sums_in_runs_ ? 1 : 0)) * width / 2;
    const int granule = right_along_depth_ ? 32 : 64;
    const bool is_smallest = shape.slabs == 1 && (shape.take_turns || sums_in_runs_);
    return width <= kWidestInstruction && registers <= kMostRegistersOfGroup &&
           shape.columns % granule == 0 && !(sums_in_runs_ && shape.take_turns) &&
           shape.columns - granule < sizes_.columns &&
           (is_smallest || shape.rows() / 2 < sizes_.rows) &&
           (shape.cluster_rows == 1 || shape.rows() < sizes_.rows) &&
           (shape.cluster_columns == 1 || shape.columns < sizes_.columns);
  }

  void add(HopperShape shape, Candidates& candidates) const {
    if (!is_sensible(shape)) {
      return;
    }
    for (const int splits : split_counts(problem_, tiles(shape), steps_)) {
      shape.splits = splits;
      candidates.push_back({shape.name(), microseconds(shape),
                            [shape](Problem problem) { emit_hopper(std::move(problem), shape); }});
    }
  }

  double microseconds(const HopperShape& shape) const {
    const double rows = shape.rows();
    const double width = shape.columns * problem_.products();
    const auto rounds = static_cast<double>(ceil_div(tiles(shape) * shape.splits, processors_));
    const auto steps = static_cast<double>(ceil_div(steps_, shape.splits));
    const double multiplying = rows * width / 32;
    const double reading = rows / 64 * (64 + width);
    const double loading = (rows / shape.cluster_columns + width / shape.cluster_rows) * 3;
    const double step = std::cbrt(std::pow(multiplying, 3) + std::pow(0.5 * reading, 3) +
                                  std::pow(0.8 * loading, 3)) /
                        1.03;
    const double finishing = rows * shape.columns * (shape.splits > 1 ? 4 : epilogue_bytes_) / 20;
    const double clocks = shape.take_turns ? rounds * std::max(steps * step, finishing) + finishing
                                           : rounds * (steps * step + finishing);
    const double combining = shape.splits > 1 ? kLaunchMicroseconds + split_ * shape.splits / 2 : 0;
    const double computing = clocks / kClocksPerMicrosecond;
    return staging_ + kLaunchMicroseconds + std::max(computing, memory_) +
           0.1 * std::min(computing, memory_) + combining;
  }

  const Problem& problem_;
  Sizes sizes_;
  std::int64_t processors_;
  std::int64_t steps_;
  bool sums_in_runs_;
  bool right_along_depth_;
  double memory_;
  double split_;
  int epilogue_bytes_;
  double staging_ = 0;
};

}  // namespace

void add_hopper_candidates(const Problem& problem, Candidates& candidates) {
  const Target& target = problem.program().target();
  const DType dtype = problem.input_dtype();
  const bool has_instruction =
      is_small_float(dtype) || dtype == i8 || (dtype == f32 && problem.body().tf32);
  // A tensor map has room for two batch axes.
  if (target.name == "sm_90a" && !target.emulated && has_instruction &&
      problem.batch().size() <= 2) {
    HopperModel(problem).add_candidates(candidates);
  }
}

}  // namespace kiln::codegen::matmul
