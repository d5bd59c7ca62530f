// Which tiles to try on Hopper, and a model of their times.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/matmul/boxes.hpp"
#include "codegen/matmul/candidate.hpp"
#include "codegen/matmul/hooks.hpp"
#include "codegen/matmul/hopper.hpp"

namespace kiln::codegen::matmul {
namespace {

constexpr int kWidestInstruction = 256;
constexpr int kMostRegistersOfGroup = 192;
// What two left tiles with a halo and four stages may take of shared memory.
constexpr int kMostHaloLines = 1408;

// The model's constants are a least-squares fit to the times of many tiles on many shapes.
// One step takes the longest, softly, of multiplying and of three limits on loading its lines.
constexpr double kIssueClocks = 1.88;       // For a line that the block asks for.
constexpr double kStraddlingClocks = 2.67;  // More, if it lies across cache lines.
constexpr double kWindowClocks = 1.48;      // More, if it is a pixel.
constexpr double kMulticastClocks = 2.43;   // For a line that the cluster shares.
// The L2 cache's time for a line, with every multiprocessor busy. Neighbours have the same columns.
constexpr double kLeftClocks = 2.46;
constexpr double kRightClocks = 1.34;
constexpr double kMissingCost = 0.466;  // More of that, for operands far larger than the cache.
constexpr double kRunsCost = 0.1;       // More multiplying, for fp8's sums in runs.
constexpr double kIdleRelief = 0.309;   // The clock and the caches do better with fewer blocks.
constexpr double kClusterClocks = 47.3;
// The epilogue, for one element.
constexpr double kFinishClocksPerByte = 0.047;
constexpr double kFinishClocksPerCostlyElement = 0.148;
constexpr double kFinishClocksPerNarrowElement = 0.163;
constexpr double kNarrowPatchCost = 0.249;  // More, if a warp stores parts of cache lines.
constexpr double kFinishInTurns = 1.11;     // With half the warps.
constexpr double kFinishExposed = 0.416;    // What taking turns does not hide of it.
constexpr double kLastFinishCost = 0.316;   // More, when all the blocks store at once.
// The launch.
constexpr double kSpeed = 1.05;
constexpr double kMemoryCost = 1.07;
constexpr double kStartMicroseconds = 1.87;
constexpr double kClusterMicroseconds = 0.108;
constexpr double kCombineMicroseconds = 0.605;

// The time in memory of operands that are far larger than the cache.
constexpr double kLargeMicroseconds = 100;

// An epilogue with an activation has about this many instructions, and more count as no worse.
constexpr double kCostlyEpilogue = 6;

// From 0 for lines that start where cache lines do, to 1 for those that even split sectors.
double straddling(const Problem& problem, int operand) {
  if (hopper_operand(problem, operand).is_staged || !problem.matrix(operand)) {
    return 0;
  }
  const std::int64_t pitch = problem.matrix(operand).value().stride().constant().value_or(0) *
                             dtype_bytes(problem.input_dtype());
  return pitch % 128 == 0 ? 0 : pitch % 32 == 0 ? 0.5 : 1;
}

std::int64_t estimated_steps(const Problem& problem) {
  const std::int64_t dense =
      ceil_div(problem.sizes().depth * dtype_bytes(problem.input_dtype()), HopperShape::kStepBytes);
  return problem.image() == nullptr
             ? dense
             : Boxes(problem, HopperShape::kSlabRows, false).steps().constant().value_or(dense);
}

double soft_maximum(double power, std::initializer_list<double> values) {
  double sum = 0;
  for (const double value : values) {
    sum += std::pow(value, power);
  }
  return std::pow(sum, 1 / power);
}

class HopperModel {
 public:
  explicit HopperModel(const Problem& problem)
      : problem_(problem),
        sizes_(problem.sizes()),
        processors_(problem.program().target().processors),
        steps_(estimated_steps(problem)),
        step_fill_(instructions_in_step(problem) / 4.0),
        sums_in_runs_(is_small_float(problem.input_dtype()) &&
                      dtype_bytes(problem.input_dtype()) == 1),
        right_along_depth_(hopper_operand(problem, 1).along_depth),
        memory_(memory_microseconds(problem)),
        partial_sums_(partial_sums_microseconds(problem)),
        straddling_{straddling(problem, 0), straddling(problem, 1)},
        finishing_(problem.epilogue_bytes() * kFinishClocksPerByte +
                   (Patch(problem, HopperShape::kPatchWidth).lanes == 1
                        ? kFinishClocksPerNarrowElement
                        : 0) +
                   std::min(problem.epilogue_cost() / kCostlyEpilogue, 1.0) *
                       kFinishClocksPerCostlyElement) {
    for (int operand = 0; operand < problem.operands(); ++operand) {
      if (hopper_operand(problem, operand).is_staged) {
        staging_ += staging_microseconds(problem, operand, problem.input_dtype());
      }
    }
  }

  void add_candidates(Candidates& candidates) const {
    for (const bool take_turns : {false, true}) {
      for (const int slabs : {1, 2, 4}) {
        for (int columns = 32; columns <= kWidestInstruction; columns += 16) {
          for (const auto& [down, across] : {std::pair(1, 1), std::pair(2, 1), std::pair(1, 2)}) {
            add({slabs, columns, take_turns, down, across}, candidates);
            add({slabs, columns, take_turns, down, across, 1, true}, candidates);
          }
        }
      }
    }
  }

 private:
  Boxes boxes(const HopperShape& shape) const {
    return {problem_, shape.box_rows(), shape.has_halo};
  }

  std::int64_t rows_covered(const HopperShape& shape) const {
    return problem_.image() != nullptr ? boxes(shape).estimated_rows() : sizes_.rows;
  }

  int lines_with_halo(const HopperShape& shape) const {
    return shape.rows() / shape.box_rows() * boxes(shape).pixels();
  }

  bool suits_halo(const HopperShape& shape) const {
    return problem_.image() != nullptr && Boxes::suit_halo(problem_) &&
           shape.cluster_columns == 1 &&
           2 * lines_with_halo(shape) + 4 * shape.columns * problem_.products() <= kMostHaloLines;
  }

  std::int64_t tiles(const HopperShape& shape) const {
    return ceil_div(rows_covered(shape), std::int64_t{shape.rows()} * shape.cluster_rows) *
           ceil_div(sizes_.columns, std::int64_t{shape.columns} * shape.cluster_columns) *
           sizes_.batches * shape.cluster();
  }

  bool is_sensible(const HopperShape& shape) const {
    const int width = shape.columns * problem_.products();
    const int registers = (shape.slabs + (sums_in_runs_ ? 1 : 0)) * width / 2;
    // With one row of tiles, only their width can share the work out evenly.
    const bool is_thin = sizes_.rows <= HopperShape::kSlabRows && problem_.products() == 1;
    const int granule = !right_along_depth_ ? 64 : is_thin ? 16 : 32;
    const bool is_smallest = shape.slabs == 1 && (shape.take_turns || sums_in_runs_);
    return width <= kWidestInstruction && registers <= kMostRegistersOfGroup &&
           shape.columns % granule == 0 && !(sums_in_runs_ && shape.take_turns) &&
           shape.columns - granule < sizes_.columns &&
           (is_smallest || shape.rows() / 2 < sizes_.rows) &&
           (shape.cluster_rows == 1 || shape.rows() < sizes_.rows) &&
           (shape.cluster_columns == 1 || shape.columns < sizes_.columns) &&
           (shape.slabs <= 2 || (shape.take_turns && shape.has_halo)) &&
           (!shape.has_halo || suits_halo(shape));
  }

  void add(HopperShape shape, Candidates& candidates) const {
    if (!is_sensible(shape)) {
      return;
    }
    // The parts of a split depth could not share a halo.
    for (const int splits : split_counts(problem_, tiles(shape), shape.has_halo ? 1 : steps_)) {
      shape.splits = splits;
      candidates.push_back({shape.name(), microseconds(shape),
                            [shape](Problem problem) { emit_hopper(std::move(problem), shape); }});
    }
  }

  double step_clocks(const HopperShape& shape, double busy) const {
    const double width = shape.columns * problem_.products();
    const double height = shape.has_halo
                              ? 1.0 * lines_with_halo(shape) / boxes(shape).steps_served()
                              : shape.rows_loaded(rows_covered(shape));
    const double multiplying =
        shape.rows() * width / 32 * step_fill_ * (sums_in_runs_ ? 1 + kRunsCost : 1);
    const double left = height / shape.cluster_columns;
    const double right = width / shape.cluster_rows;
    const double issuing = (left + right) * kIssueClocks +
                           (left * straddling_[0] + right * straddling_[1]) * kStraddlingClocks +
                           (problem_.image() != nullptr ? left * kWindowClocks : 0);
    const double fetching = (left * kLeftClocks + right * kRightClocks) * busy *
                            (1 + kMissingCost * std::min(memory_ / kLargeMicroseconds, 1.0));
    const double sharing = kMulticastClocks * ((shape.cluster_columns > 1 ? height : 0) +
                                               (shape.cluster_rows > 1 ? width : 0));
    return soft_maximum(5, {multiplying, issuing, fetching, sharing}) *
               (1 - kIdleRelief * (1 - busy)) +
           (shape.cluster() > 1 ? kClusterClocks : 0);
  }

  double finish_clocks(const HopperShape& shape) const {
    const bool has_narrow_patch =
        shape.columns * problem_.products() % HopperShape::kPatchWidth > 0;
    const double element = shape.splits > 1 ? sizeof(float) * kFinishClocksPerByte : finishing_;
    return shape.rows() * shape.columns * element * (has_narrow_patch ? 1 + kNarrowPatchCost : 1) *
           (shape.take_turns ? kFinishInTurns : 1);
  }

  double microseconds(const HopperShape& shape) const {
    const auto work = static_cast<double>(tiles(shape) * shape.splits);
    const double rounds = std::ceil(work / processors_);
    const double loop = static_cast<double>(ceil_div(steps_, shape.splits)) *
                        step_clocks(shape, work / rounds / processors_);
    const double finish = finish_clocks(shape);
    const double last_round = loop + finish * (1 + kLastFinishCost);
    const double other_round = shape.take_turns
                                   ? std::max(loop, (loop + finish) / 2) + kFinishExposed * finish
                                   : loop + finish;
    const double computing =
        ((rounds - 1) * other_round + last_round) / kClocksPerMicrosecond / kSpeed;
    return staging_ + kStartMicroseconds + (shape.cluster() > 1 ? kClusterMicroseconds : 0) +
           soft_maximum(3, {computing, memory_ * kMemoryCost}) +
           (shape.splits > 1 ? kCombineMicroseconds + partial_sums_ * shape.splits : 0);
  }

  const Problem& problem_;
  Sizes sizes_;
  int processors_;
  std::int64_t steps_;
  double step_fill_;
  bool sums_in_runs_;
  bool right_along_depth_;
  double memory_;
  double partial_sums_;
  std::array<double, 2> straddling_;
  double finishing_;  ///< Clocks for one element.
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
      problem.batch().size() <= 2 && (problem.image() == nullptr || Boxes::suit(problem))) {
    HopperModel(problem).add_candidates(candidates);
  }
}

}  // namespace kiln::codegen::matmul
