// The configurations of templates/tiled.cuh.
#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/custom/scalar_call.hpp"
#include "codegen/matmul/candidate.hpp"
#include "codegen/matmul/convolution.hpp"
#include "codegen/matmul/unit.hpp"
#include "codegen/schedule/walk.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Index;

constexpr int kMostSumRegisters = 128;
constexpr int kBandTiles = 8;
constexpr int kScalarPadding = 4;
constexpr int kScalarStages = 3;

struct TiledShape {
  int waves_down;
  int waves_across;
  int wave_rows;
  int wave_width;  ///< The columns of all products.
  int step_bytes = 64;
  int stages = 2;
  int splits = 1;
  std::optional<Unit> unit;  ///< Without one, the tile is made of plain multiply-adds.

  int rows() const { return waves_down * wave_rows; }
  int width() const { return waves_across * wave_width; }
  int waves() const { return waves_down * waves_across; }
  int stage_bytes() const { return (rows() + width() + (unit ? 0 : kScalarPadding)) * step_bytes; }
};

constexpr auto kShapes = std::to_array<TiledShape>({
    {2, 4, 64, 64},
    {2, 2, 64, 64},
    {4, 2, 32, 64},
    {2, 4, 64, 32},
    {2, 2, 32, 64},
    {2, 2, 64, 32},
    {2, 2, 32, 32},
    {1, 2, 32, 32},
    {1, 2, 16, 32},
});

std::string name_of(const TiledShape& shape) {
  return fmt::format("{} {}x{} by {}x{} waves, {} stages of {} bytes{}",
                     shape.unit ? shape.unit->name : "multiply-add", shape.rows(), shape.width(),
                     shape.waves_down, shape.waves_across, shape.stages, shape.step_bytes,
                     shape.splits > 1 ? fmt::format(", depth in {}", shape.splits) : "");
}

DType dtype_read(const Problem& problem, const std::optional<Unit>& unit) {
  return unit ? unit->dtype : problem.sum_dtype();
}

bool needs_staging(const Problem& problem, int operand, const std::optional<Unit>& unit) {
  if (problem.body().steps[problem.step_of(operand)].dtype != dtype_read(problem, unit)) {
    return true;
  }
  if (operand == 0 && problem.image() != nullptr) {
    return unit && !has_channels_in_runs(problem, unit->dtype);
  }
  if (!unit) {
    return !problem.strided_matrix(operand);
  }
  // Whole runs are read, so the last of a line must be there to be read.
  const std::optional<Matrix> matrix = problem.matrix(operand);
  return !matrix || !matrix->along_depth() ||
         !problem.program().assumptions().divisible(problem.depth().extent,
                                                    kVectorAlignment / dtype_bytes(unit->dtype));
}

int sum_registers(const Problem& problem, const TiledShape& shape) {
  return shape.wave_rows * shape.wave_width * dtype_bytes(problem.sum_dtype()) / 4 /
         problem.program().target().wave;
}

// On one of NVIDIA's multiprocessors. The more there are, the fewer registers each may have.
int resident_blocks(const Problem& problem, const TiledShape& shape) {
  const int sums = sum_registers(problem, shape);
  const int waves = sums > 64 ? 8 : sums > 32 && shape.waves() <= 4 ? 12 : 16;
  return waves / shape.waves();
}

Patch patch_of(const Problem& problem, const TiledShape& shape) {
  return {problem, shape.wave_width / problem.products()};
}

// The patches take the place of the stages.
int shared_bytes(const Problem& problem, const TiledShape& shape) {
  return std::max(shape.stages * shape.stage_bytes(),
                  shape.waves() * patch_of(problem, shape).bytes);
}

std::string definitions_of(const Problem& problem, const TiledShape& shape, const Patch& patch) {
  Definitions definitions(problem, dtype_read(problem, shape.unit));
  definitions.constant("kWavesDown", shape.waves_down);
  definitions.constant("kWavesAcross", shape.waves_across);
  definitions.constant("kUnitsDown", shape.wave_rows / Unit::kSide);
  definitions.constant("kStepBytes", shape.step_bytes);
  definitions.constant("kStageBytes", shape.stage_bytes());
  definitions.constant("kStages", shape.stages);
  definitions.constant("kSharedBytes", shared_bytes(problem, shape));
  definitions.constant("kLeftIsWindows", problem.image() != nullptr ? 1 : 0);
  patch.define(definitions);
  definitions.append(embedded::matmul_copy);
  definitions.append(embedded::matmul_tile);
  if (shape.unit) {
    shape.unit->define(definitions);
    definitions.append(embedded::matmul_tile_units);
  } else {
    const bool has_whole_tiles = floor_mod(problem.rows().extent, shape.rows()) == 0 &&
                                 floor_mod(problem.columns().extent, shape.width()) == 0;
    definitions.constant("kHasWholeTiles", has_whole_tiles ? 1 : 0);
    const bool left_along_depth = problem.image() != nullptr
                                      ? problem.image()->stride(Image::channel) == Index(1)
                                      : !problem.is_read_along_lines(0);
    definitions.constant("kLeftAlongDepth", left_along_depth ? 1 : 0);
    definitions.constant("kRightAlongDepth", problem.is_read_along_lines(1) ? 0 : 1);
    definitions.append(embedded::matmul_tile_scalar);
  }
  definitions.append(embedded::matmul_tiled);
  return std::move(definitions).text();
}

// The template's own loads are not checked, but they stay between the corners of what it is given.
Value check_corners(KernelWriter& writer, const Matrix& matrix, const Index& start,
                    const Index& lines, const Index& depth) {
  Builder& builder = writer.builder();
  const Value is_inside = builder.variable(builder.integer(boolean, 1));
  builder.branch(writer.indices().below(0, depth), [&] {
    Value all;
    for (const Index& line : {Index(0), lines - 1}) {
      for (const Index& term : {Index(0), depth - 1}) {
        const Index corner = start + line * matrix.line_stride + term * matrix.depth_stride;
        all = builder.both(all, writer.check_reach(matrix.tensor, corner));
      }
    }
    builder.assign(is_inside, all);
  });
  return builder.read(is_inside);
}

void launch(const Problem& problem, const TiledShape& shape, const Index& splits) {
  KernelWriter writer(problem.program(), problem.body(), "matmul");
  Builder& builder = writer.builder();
  IndexEmitter& indices = writer.indices();
  writer.start_late();
  const Patch patch = patch_of(problem, shape);
  const int threads = shape.waves() * writer.target().wave;
  builder.kernel().definitions = definitions_of(problem, shape, patch);
  if (writer.target().backend == Backend::cuda) {
    builder.kernel().min_blocks = resident_blocks(problem, shape);
    builder.kernel().dynamic_shared_bytes =
        writer.target().emulated ? 0 : shared_bytes(problem, shape);
  }

  const ir::Axes batch = problem.batch();
  const int columns = shape.width() / problem.products();
  const Index down = ceil_div(problem.rows().extent, shape.rows());
  const Index across = ceil_div(problem.columns().extent, columns);
  // Tiles go down bands of rows, so that those in progress at once share operands in the cache.
  const Index bands = ceil_div(down, kBandTiles);
  const ir::Indices grid = {size_of(batch), bands, across, ceil_div(down, bands)};
  writer.launch(product(grid), threads, name_of(shape), [&](const Index& block) {
    const ir::Indices place = unflatten(block, grid);
    const ir::Indices batch_position = unflatten(place[0], extents_of(batch));
    const Index row = (place[1] * grid[3] + place[3]) * shape.rows();
    const Index column = place[2] * columns;
    const int step_depth = shape.step_bytes / dtype_bytes(dtype_read(problem, shape.unit));
    const Index& depth = problem.depth().extent;
    const Index each = ceil_div(depth, splits * step_depth) * step_depth;
    const Index first_depth = splits == 1 ? 0 : batch_position[0] * each;
    const auto narrow = [&](const Index& index) { return builder.cast(indices.emit(index), i32); };

    builder.branch(indices.below(row, problem.rows().extent), [&] {
      std::vector<Value> operands;
      Value is_inside;
      for (int number = 0; number < 3; ++number) {
        const int operand = std::min(number, problem.products());
        const bool is_windows = operand == 0 && problem.image() != nullptr;
        const Matrix matrix = is_windows ? Matrix{.tensor = problem.image_tensor(),
                                                  .batch_strides = ir::Indices(batch.size())}
                                         : problem.strided_matrix(operand).value();
        const Index& first_line = operand == 0 ? row : column;
        Index start =
            matrix.start + first_line * matrix.line_stride + first_depth * matrix.depth_stride;
        for (std::size_t axis = 0; axis < batch.size(); ++axis) {
          start = start + batch_position[axis] * matrix.batch_strides[axis];
        }
        if (writer.program().options().checks.bounds && !is_windows) {
          const Index lines = min(problem.lines(operand).extent - first_line,
                                  operand == 0 ? shape.rows() : columns);
          is_inside = builder.both(is_inside, check_corners(writer, matrix, start, lines,
                                                            min(each, depth - first_depth)));
        }
        operands.insert(operands.end(),
                        {builder.address(writer.buffer(matrix.tensor)), indices.emit(start),
                         indices.emit(matrix.line_stride), indices.emit(matrix.depth_stride),
                         narrow(problem.lines(operand).extent - first_line)});
      }
      operands.insert(
          operands.end(),
          {narrow(min(each, depth - first_depth)), narrow(place[0]), narrow(row), narrow(column),
           window_finder(writer, problem, batch_position, row, first_depth),
           patch_epilogue(writer, problem, patch)});
      builder.branch(is_inside, [&] {
        builder.foreign_statement(
            "tiled_matmul(lines({}, {}, {}, {}, {}), lines({}, {}, {}, {}, {}), lines({}, {}, {}, "
            "{}, {}), "
            "{}, {}, {}, {}, {}, {})",
            std::move(operands));
      });
    });
  });
}

void emit(Problem problem, const TiledShape& shape) {
  const DType dtype = dtype_read(problem, shape.unit);
  for (int operand = 0; operand < problem.operands(); ++operand) {
    if (needs_staging(problem, operand, shape.unit)) {
      stage_operand(problem, operand, dtype, shape.unit || !problem.is_read_along_lines(operand));
    }
  }
  launch_in_parts(std::move(problem), shape.splits,
                  [&](const Problem& part, const Index& splits) { launch(part, shape, splits); });
}

// A step takes as long as its arithmetic, and some of the time of its reads of shared memory, its
// loads and its barrier. A block that has a multiprocessor to itself hides none of its waiting.
double step_clocks(const Problem& problem, const TiledShape& shape) {
  const int bytes = dtype_bytes(dtype_read(problem, shape.unit));
  const double terms = 1.0 * shape.rows() * shape.width() * shape.step_bytes / bytes;
  const double reading =
      shape.waves() * (shape.wave_rows + shape.wave_width) * shape.step_bytes / 128.0;
  const double waiting = shape.unit && resident_blocks(problem, shape) == 1 ? 250 : 30;
  return terms / (shape.unit ? shape.unit->terms_per_clock : 512 / bytes) +
         (shape.unit ? 0.3 : 1) * reading + shape.stage_bytes() / 256.0 + waiting;
}

// The time that a multiprocessor takes over its blocks, counted in blocks. If the last of them are
// few waves, it has nothing to do while they wait.
double blocks_in_a_row(const Problem& problem, const TiledShape& shape, std::int64_t blocks) {
  constexpr double kWavesToKeepBusy = 6;
  const std::int64_t own = ceil_div(blocks, problem.program().target().processors);
  const std::int64_t last = (own - 1) % resident_blocks(problem, shape) + 1;
  return static_cast<double>(own - last) +
         std::max(static_cast<double>(last), kWavesToKeepBusy / shape.waves());
}

bool fits(const Problem& problem, const TiledShape& shape) {
  const Target& target = problem.program().target();
  const int threads = shape.waves() * target.wave;
  const int depth = shape.step_bytes / dtype_bytes(dtype_read(problem, shape.unit));
  const int lines = std::min(shape.rows(), shape.width() / problem.products());
  // The threads must cover a stage evenly.
  const bool is_even =
      shape.unit ? lines * shape.step_bytes >= threads * kVectorAlignment
                 : depth >= 8 && depth <= 16 && lines * 8 >= threads && depth * 32 >= threads;
  // On RDNA a lane's part of the next stage, and its addresses, compete with the sums.
  const bool is_rdna = target.backend == Backend::hip && target.generation >= 10;
  const int copy_registers = is_rdna ? 2 * shape.stage_bytes() / threads / 4 : 0;
  return is_even && sum_registers(problem, shape) + copy_registers <= kMostSumRegisters &&
         shared_bytes(problem, shape) <=
             target.most_shared_bytes() -
                 shared_bytes_for_checks(problem.program(), problem.body());
}

}  // namespace

void add_tiled_candidates(const Problem& problem, Candidates& candidates) {
  const Target& target = problem.program().target();
  const std::optional<Unit> unit = unit_for(problem);
  const DType dtype = dtype_read(problem, unit);
  const Sizes sizes = problem.sizes();
  const double memory = memory_microseconds(problem);
  double staging = 0;
  for (int operand = 0; operand < problem.operands(); ++operand) {
    staging +=
        needs_staging(problem, operand, unit) ? staging_microseconds(problem, operand, dtype) : 0;
  }
  const bool copies_ahead = target.backend == Backend::cuda && target.generation >= 80;
  for (TiledShape shape : kShapes) {
    for (const int step_bytes : {128, 64, 32}) {
      shape.unit = unit;
      shape.step_bytes = step_bytes;
      shape.stages = !copies_ahead ? 2 : !unit ? kScalarStages : step_bytes == 128 ? 3 : 4;
      if ((unit && step_bytes == 32) || !fits(problem, shape)) {
        continue;
      }
      const std::int64_t tiles = sizes.batches * ceil_div(sizes.rows, shape.rows()) *
                                 ceil_div(sizes.columns, shape.width() / problem.products());
      const std::int64_t steps = ceil_div(sizes.depth * dtype_bytes(dtype), step_bytes);
      for (const int splits : split_counts(problem, tiles, steps)) {
        shape.splits = splits;
        const double clocks = blocks_in_a_row(problem, shape, tiles * splits) *
                              static_cast<double>(ceil_div(steps, splits) + 2) *
                              step_clocks(problem, shape);
        const double combining =
            splits == 1 ? 0 : kLaunchMicroseconds + splits * partial_sums_microseconds(problem);
        candidates.push_back({name_of(shape),
                              staging + kLaunchMicroseconds + combining +
                                  std::max(clocks / kClocksPerMicrosecond, 1.1 * memory),
                              [shape](Problem own) { emit(std::move(own), shape); }});
      }
    }
  }
}

}  // namespace kiln::codegen::matmul
