// The configurations of templates/flash.cuh.
#include <algorithm>
#include <optional>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/attention/candidate.hpp"
#include "codegen/attention/hooks.hpp"
#include "codegen/custom/scalar_call.hpp"
#include "codegen/matmul/unit.hpp"
#include "embedded/attention.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::Index;
using matmul::Unit;

constexpr int kDepthStep = 32;
constexpr int kSwizzleBytes = 128;
constexpr int kMostAmdChannels = 128;
constexpr int kMostStages = 4;
constexpr int kFewestKeysInSplit = 256;
// Starting and finishing a block takes about as long as so many keys, and so does combining parts.
constexpr int kKeysOfOverhead = 128;
constexpr int kMostEvenSplits = 8;
// What is left of a thread's 255 registers for queries, scores and sums. On AMD the copies and the
// values' addresses need more.
constexpr int kMostTileRegisters = 208;
constexpr int kMostAmdTileRegisters = 136;
// Multiply-adds need many more for their operands.
constexpr int kMostScalarTileRegisters = 144;

struct FlashShape {
  int waves_down;
  int waves_across;
  int units_down;
  int wave_keys;
  int stages = 2;
  int splits = 1;
  int depth = 0;             ///< With padding.
  int channels = 0;          ///< Of a tile.
  std::optional<Unit> unit;  ///< Without one, it multiplies f32 with plain multiply-adds.

  int pitch(std::int64_t width) const {
    return static_cast<int>(round_up(width * dtype_bytes(unit ? unit->dtype : f32), kSwizzleBytes));
  }

  int waves() const { return waves_down * waves_across; }
  int rows() const { return waves_down * units_down * Unit::kSide; }
  int keys() const { return waves_across * wave_keys; }
  int stage_bytes() const { return keys() * (pitch(depth) + pitch(channels)); }
  int patch_pitch() const { return channels + 4; }
  /// A wave's own; see templates/scalars.cuh.
  int scratch_bytes() const {
    const int wave_rows = units_down * Unit::kSide;
    return unit ? 0 : (wave_rows * (depth + 4) + wave_keys * (wave_rows + 4)) * dtype_bytes(f32);
  }
  int shared_bytes() const {
    return std::max(stages * stage_bytes() + waves() * scratch_bytes(),
                    waves() * Unit::kSide * patch_pitch() * dtype_bytes(f32));
  }
  int registers(const Target& target) const {
    // Both halves of a wave hold all the queries on gfx11.
    const int query_words =
        target.backend == Backend::hip && target.generation == 11 ? depth : depth / 2;
    return units_down * Unit::kSide * ((unit ? query_words : 0) + wave_keys + channels) /
           target.wave;
  }

  std::string name() const {
    return fmt::format("{} {} rows by {} keys, {}x{} waves, {} stages{}",
                       unit ? unit->name : "multiply-add", rows(), keys(), waves_down, waves_across,
                       stages, splits > 1 ? fmt::format(", keys in {}", splits) : "");
  }
};

std::string flash_definitions(const Hooks& hooks, const FlashShape& shape) {
  matmul::Definitions definitions = hooks.definitions();
  definitions.constant("kWavesDown", shape.waves_down);
  definitions.constant("kWavesAcross", shape.waves_across);
  definitions.constant("kUnitsDown", shape.units_down);
  definitions.constant("kWaveKeys", shape.wave_keys);
  definitions.constant("kDepth", shape.depth);
  definitions.constant("kChannels", shape.channels);
  definitions.constant("kKeyPitch", shape.pitch(shape.depth));
  definitions.constant("kValuePitch", shape.pitch(shape.channels));
  definitions.constant("kPatchPitch", shape.patch_pitch());
  definitions.constant("kStages", shape.stages);
  definitions.constant("kSharedBytes", shape.shared_bytes());
  definitions.constant("kScratchBytes", shape.scratch_bytes());
  definitions.append(shape.unit ? "typedef u16 Input;" : "typedef f32 Input;");
  definitions.append(embedded::matmul_copy);
  definitions.append(embedded::attention_wave);
  if (shape.unit) {
    shape.unit->define(definitions);
  }
  definitions.append(shape.unit ? embedded::attention_units : embedded::attention_scalars);
  definitions.append(embedded::attention_flash);
  return std::move(definitions).text();
}

// Where bounds are checked: whether the first and the last element of each operand's matrix exist.
Value reaches_operands(KernelWriter& writer, const Problem& problem, const ir::Indices& batch) {
  const Place last = {batch, problem.rows() - 1, problem.keys().extent - 1,
                      problem.channels().extent - 1, problem.depth().extent - 1};
  Value all;
  for (const Place& place : {Place{batch}, last}) {
    const Point point(writer, problem.position(place), 1);
    for (const Operand operand : {Operand::queries, Operand::keys, Operand::values}) {
      const Step& load = point.steps()[problem.step_of(operand)];
      const Value exists = writer.check_reach(load.number, point.locate(load.index));
      all = writer.builder().both(all, exists);
    }
  }
  return all;
}

void launch_flash(const Problem& problem, const FlashShape& shape) {
  KernelWriter writer(problem.program(), problem.body(), "attention");
  Builder& builder = writer.builder();
  IndexEmitter& indices = writer.indices();
  const Hooks hooks(problem, kVectorAlignment / dtype_bytes(problem.input_dtype()));
  builder.kernel().definitions = flash_definitions(hooks, shape);
  if (writer.target().backend == Backend::cuda) {
    builder.kernel().min_blocks = 1;
    builder.kernel().dynamic_shared_bytes = writer.target().emulated ? 0 : shape.shared_bytes();
  }

  const ir::Axes batch = problem.batch();
  const Index tiles = ceil_div(problem.rows(), shape.rows());
  const ir::Indices grid = {size_of(batch), tiles,
                            ceil_div(problem.channels().extent, shape.channels)};
  writer.launch(
      product(grid), std::int64_t{shape.waves()} * writer.target().wave, shape.name(),
      [&](const Index& block) {
        const ir::Indices place = unflatten(block, grid);
        const ir::Indices batch_position = unflatten(place[0], extents_of(batch));
        const Index channel = place[2] * shape.channels;
        const auto narrow = [&](const Index& index) {
          return builder.cast(indices.emit(index), i32);
        };
        const auto address = [&](const Matrix& matrix) {
          return builder.address(writer.buffer(matrix.tensor));
        };
        // Later rows tend to have more keys, so they start first.
        std::vector<Value> operands = {narrow(place[0]),
                                       narrow((tiles - 1 - place[1]) * shape.rows()),
                                       narrow(channel),
                                       narrow(problem.splits() == 1 ? 0 : batch_position[0]),
                                       narrow(problem.splits()),
                                       address(problem.matrix(Operand::queries).value()),
                                       hooks.start_of(writer, Operand::queries)};
        const Point corner(writer, problem.position({.batch = batch_position, .channel = channel}),
                           1);
        for (const Operand operand : {Operand::keys, Operand::values}) {
          const Matrix matrix = problem.matrix(operand).value();
          const Index start = corner.locate(corner.steps()[problem.step_of(operand)].index);
          operands.insert(operands.end(),
                          {address(matrix), indices.emit(start), indices.emit(matrix.line_stride),
                           narrow(matrix.width - (operand == Operand::values ? channel : 0))});
        }
        std::ranges::copy(hooks.emit(writer), std::back_inserter(operands));
        builder.branch(reaches_operands(writer, problem, batch_position), [&] {
          builder.foreign_statement(
              "flash_attention({{{}, {}, {}, {}, {}}}, {}, {}, {{{}, {}, {}, {}}}, {{{}, {}, {}, "
              "{}}}, " +
                  std::string(Hooks::kCall) + ")",
              std::move(operands));
        });
      });
}

// The tiles worth trying for so many rows, from the likeliest. A wave takes at least `few` keys.
std::vector<FlashShape> flash_shapes(const Problem& problem, int few) {
  const std::int64_t rows = problem.estimated_rows();
  if (rows <= 16) {
    return {{1, 4, 1, few}, {1, 2, 1, few}, {1, 1, 1, few}};
  }
  if (rows <= 32) {
    return {{2, 2, 1, few}, {2, 1, 1, few}};
  }
  const std::int64_t processors = problem.program().target().processors;
  const std::int64_t batches = problem.estimated_batches();
  if (rows <= 64 || batches * ceil_div(rows, 128) < processors) {
    std::vector<FlashShape> shapes = {{4, 1, 1, 64}, {4, 1, 1, few}, {2, 2, 1, few}};
    if (2 * batches * ceil_div(rows, 64) <= processors) {
      std::ranges::rotate(shapes, shapes.end() - 1);
    }
    return shapes;
  }
  return {{4, 1, 2, 64}, {8, 1, 1, 64}, {4, 1, 2, few}, {4, 1, 1, 64}, {4, 1, 1, few}};
}

// The same for multiply-adds, whose tiles take much more shared memory.
std::vector<FlashShape> scalar_shapes(const Problem& problem) {
  const std::int64_t rows = problem.estimated_rows();
  if (rows <= 32) {
    return flash_shapes(problem, Unit::kSide);
  }
  std::vector<FlashShape> shapes = {{4, 1, 1, 64}, {4, 1, 1, 32}, {4, 1, 1, 16}, {2, 1, 1, 16}};
  if (rows > 64 &&
      problem.estimated_batches() * ceil_div(rows, 128) >= problem.program().target().processors) {
    shapes.insert(shapes.begin(), {{4, 1, 2, 32}, {8, 1, 1, 64}, {8, 1, 1, 32}, {8, 1, 2, 64}});
  }
  return shapes;
}

// Where a head is one tile, as in decoding, all tasks are alike. The card then takes them in rounds
// of `room`, and parts of the keys fill what the last round would leave idle.
int even_split_count(const Problem& problem, std::int64_t tasks, std::int64_t room) {
  const std::int64_t keys = problem.estimated_keys();
  const auto cost = [&](int count) {
    return ceil_div(tasks * count, room) * (keys / count + kKeysOfOverhead) +
           (count > 1 ? kKeysOfOverhead : 0);
  };
  int best = split_count(problem, tasks, room, kFewestKeysInSplit);
  for (int count = 2; count <= kMostEvenSplits && keys / count >= kFewestKeysInSplit; ++count) {
    // A last round that is not full has more of the memory's speed for each block.
    best = 10 * cost(count) < 9 * cost(best) ? count : best;
  }
  return best;
}

}  // namespace

void add_flash_candidates(const Problem& problem, Candidates& candidates) {
  const Target& target = problem.program().target();
  const DType dtype = problem.input_dtype();
  const std::optional<Unit> unit =
      dtype_bits(dtype) == 16 ? matmul::unit_for(target, dtype) : std::nullopt;
  if (!unit && dtype != f32) {
    return;
  }
  Problem packed = problem;
  packed.pack_group();
  const bool copies_ahead = target.backend == Backend::cuda && target.generation >= 80;
  const int most_registers = !copies_ahead ? kMostAmdTileRegisters
                             : unit        ? kMostTileRegisters
                                           : kMostScalarTileRegisters;
  const int limit =
      target.most_shared_bytes() - shared_bytes_for_checks(problem.program(), problem.body());
  const int channels =
      static_cast<int>(round_up(problem.channel_bound(), unit ? Unit::kSide : target.wave));
  const int unit_depth = unit ? unit->groups * kVectorAlignment / dtype_bytes(dtype) : Unit::kSide;
  for (FlashShape shape : unit ? flash_shapes(packed, unit_depth) : scalar_shapes(packed)) {
    shape.unit = unit;
    shape.depth = static_cast<int>(round_up(problem.depth_bound(), kDepthStep));
    shape.channels = copies_ahead ? channels : std::min(channels, kMostAmdChannels);
    // With few rows the time goes in waiting for memory, so more of it is kept on its way.
    if (copies_ahead && shape.waves_down <= 2) {
      shape.stages = std::clamp(
          (limit - shape.waves() * shape.scratch_bytes()) / shape.stage_bytes(), 2, kMostStages);
    }
    const bool is_least = shape.units_down == 1 && shape.wave_keys == unit_depth;
    if (shape.shared_bytes() > limit || (!is_least && shape.registers(target) > most_registers)) {
      continue;
    }
    const std::int64_t tiles =
        packed.estimated_batches() * ceil_div(packed.estimated_rows(), shape.rows());
    const int resident = copies_ahead ? std::min(limit / shape.shared_bytes(), 2) : 2;
    const std::int64_t room = std::int64_t{target.processors} * resident;
    shape.splits = packed.estimated_rows() <= shape.rows()
                       ? even_split_count(packed, tiles, room)
                       : split_count(packed, tiles, room, kFewestKeysInSplit);
    candidates.push_back({shape.name(), [shape](Problem own) {
                            stage_irregular_operands(own);
                            own.pack_group();
                            launch_in_parts(std::move(own), shape.splits, [&](const Problem& part) {
                              launch_flash(part, shape);
                            });
                          }});
  }
}

}  // namespace kiln::codegen::attention
