// The configurations of templates/hopper.cuh.
#include <algorithm>
#include <array>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/attention/candidate.hpp"
#include "codegen/attention/hooks.hpp"
#include "codegen/matmul/wgmma.hpp"
#include "codegen/schedule/walk.hpp"
#include "embedded/attention.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::Index;

constexpr std::array kMappedOperands = {Operand::queries, Operand::keys, Operand::values};

struct WarpGroupShape {
  static constexpr int kThreads = 384;
  static constexpr int kRows = 128;
  static constexpr int kPanel = 64;
  static constexpr int kMostTileRegisters = 176;
  static constexpr int kMostSharedBytes = 227 * 1024;
  static constexpr int kPatchAndBarrierBytes = 8 * matmul::Patch::bytes_for(4 * kPanel) + 256;

  int depth;
  int channels;
  int keys;
  bool pairs;
  int stages = 2;
  int query_stages = 1;

  int shared_bytes() const {
    const int padded = static_cast<int>(round_up(depth, kPanel));
    return 2 * (query_stages * kRows * padded +
                stages * keys * (padded + static_cast<int>(round_up(channels, kPanel)))) +
           kPatchAndBarrierBytes;
  }

  bool fits() const {
    const int sums_scores_and_weights = channels / 2 + keys / 2 + keys / 4;
    return sums_scores_and_weights <= kMostTileRegisters && shared_bytes() <= kMostSharedBytes;
  }

  void fill_shared_memory() {
    for (int* count : {&query_stages, &stages, &stages}) {
      ++*count;
      *count -= shared_bytes() > kMostSharedBytes ? 1 : 0;
    }
  }

  std::string name() const {
    return fmt::format("wgmma {} rows by {} keys, {} stages{}", kRows, keys, stages,
                       pairs ? ", tiles in pairs" : "");
  }
};

/// A run of the batch axes that is one axis of a tensor map.
struct HeadAxis {
  Index extent;
  Index stride;
  Index position;
};

// The two outer axes of the operand's map, from the inner, or nothing if it would need more.
std::optional<std::vector<HeadAxis>> head_axes(const Problem& problem, const Matrix& matrix,
                                               const ir::Indices& position) {
  if (!matrix.batch_strides) {
    return std::nullopt;
  }
  const ir::Axes batch = problem.batch();
  std::vector<HeadAxis> axes;
  for (std::size_t axis = batch.size(); axis-- > 0;) {
    const Index& stride = (*matrix.batch_strides)[axis];
    if (stride == 0 || batch[axis].extent == 1) {
      continue;
    }
    if (!axes.empty() && stride == axes.back().stride * axes.back().extent) {
      axes.back().position = axes.back().position + position[axis] * axes.back().extent;
      axes.back().extent = axes.back().extent * batch[axis].extent;
    } else if (axes.size() < 2 && problem.program().assumptions().at_most(-stride, -1)) {
      axes.push_back({batch[axis].extent, stride, position[axis]});
    } else {
      return std::nullopt;
    }
  }
  axes.resize(2, {1, matrix.line_stride, 0});
  return axes;
}

// A staged operand is dense, so it always has a map.
bool has_maps(const Problem& problem) {
  return std::ranges::all_of(kMappedOperands, [&](Operand operand) {
    const std::optional<Matrix> matrix = problem.matrix(operand);
    return !matrix || head_axes(problem, *matrix, variables_of(problem.batch()));
  });
}

Value operand_map(KernelWriter& writer, const Problem& problem, Operand operand, int box_lines) {
  const Matrix matrix = problem.matrix(operand).value();
  const ir::Axis& lines = operand == Operand::queries ? problem.queries() : problem.keys();
  TensorMap map = {.start = matrix.start,
                   .sizes = {matrix.width, lines.extent},
                   .strides = {matrix.line_stride},
                   .box = {WarpGroupShape::kPanel, box_lines, 1, 1}};
  const std::vector<HeadAxis> axes =
      head_axes(problem, matrix, variables_of(problem.batch())).value();
  for (const HeadAxis& axis : axes) {
    map.sizes.push_back(axis.extent);
    map.strides.push_back(axis.stride);
  }
  return writer.tensor_map(matrix.tensor, std::move(map));
}

Value head_hook(KernelWriter& writer, const Problem& problem, Operand operand) {
  Builder& builder = writer.builder();
  return builder.hook("i32 batch", [&] {
    const ir::Axes batch = problem.batch();
    const ir::Indices position =
        unflatten(matmul::hook_parameter(writer, "batch", size_of(batch)), extents_of(batch));
    const std::vector<HeadAxis> axes =
        head_axes(problem, problem.matrix(operand).value(), position).value();
    builder.foreign_statement(
        "return Head{{(i32){}, (i32){}}}",
        {writer.indices().emit(axes[0].position), writer.indices().emit(axes[1].position)});
  });
}

std::string warp_group_definitions(const Problem& problem, const Hooks& hooks,
                                   const WarpGroupShape& shape) {
  using matmul::WgmmaLeft;
  matmul::Definitions definitions = hooks.definitions();
  definitions.constant("kDepth", shape.depth);
  definitions.constant("kChannels", shape.channels);
  definitions.constant("kBlockKeys", shape.keys);
  definitions.constant("kStages", shape.stages);
  definitions.constant("kQueryStages", shape.query_stages);
  definitions.constant("kPairs", shape.pairs ? 1 : 0);
  definitions.constant("kProducts", 1);
  definitions.constant("kPatchColumns", WarpGroupShape::kPanel);
  definitions.constant("kPointRows", std::max(hooks.lanes() / 2, 1));
  definitions.constant("kPoints", 4);
  definitions.append(embedded::matmul_patch);
  definitions.append(embedded::matmul_hopper_instructions);
  const DType dtype = problem.input_dtype();
  definitions.append(
      matmul::wgmma_wrapper("multiply_keys", dtype, shape.keys, WgmmaLeft::along_depth, true));
  definitions.append(
      matmul::wgmma_wrapper("multiply_values", dtype, shape.channels, WgmmaLeft::registers, false));
  definitions.append(embedded::attention_hopper);
  return std::move(definitions).text();
}

void launch_warp_groups(const Problem& problem, const WarpGroupShape& shape) {
  KernelWriter writer(problem.program(), problem.body(), "attention");
  Builder& builder = writer.builder();
  const Hooks hooks(problem, kVectorAlignment / dtype_bytes(problem.input_dtype()));
  builder.kernel().definitions = warp_group_definitions(problem, hooks, shape);
  builder.kernel().min_blocks = 1;
  builder.kernel().dynamic_shared_bytes = shape.shared_bytes();
  writer.will_await_predecessor();

  const Index batches = size_of(problem.batch());
  const Index tiles = ceil_div(problem.rows(), WarpGroupShape::kRows);
  const Index blocks =
      min(batches * ceil_div(tiles, shape.pairs ? 2 : 1), writer.target().processors);
  writer.launch(blocks, WarpGroupShape::kThreads, shape.name(), [&](const Index& /*block*/) {
    const std::array box_lines = {WarpGroupShape::kRows, shape.keys, WarpGroupShape::kPanel};
    std::vector<Value> operands;
    for (const Operand operand : kMappedOperands) {
      operands.push_back(
          operand_map(writer, problem, operand, box_lines[static_cast<int>(operand)]));
      operands.push_back(head_hook(writer, problem, operand));
    }
    for (const Index& size : {batches, tiles}) {
      operands.push_back(builder.cast(writer.indices().emit(size), u32));
    }
    std::ranges::copy(hooks.emit(writer), std::back_inserter(operands));
    builder.foreign_statement(
        "hopper_attention({}, {}, {}, {}, {}, {}, {{{}, {}}}, " + std::string(Hooks::kCall) + ")",
        std::move(operands));
  });
}

// From the likeliest.
std::vector<WarpGroupShape> warp_group_shapes(const Problem& problem, std::int64_t tiles) {
  const auto depth = static_cast<int>(round_up(problem.depth_bound(), 16));
  const auto channels = static_cast<int>(round_up(problem.channel_bound(), 16));
  const bool is_uneven = Mask(problem).bounds_end();
  const bool pairs = is_uneven && tiles > problem.program().target().processors;
  std::vector<WarpGroupShape> shapes = {{depth, channels, 128, pairs},
                                        {depth, channels, 64, pairs}};
  if (is_uneven) {
    shapes.push_back({depth, channels, 128, !pairs});
  }
  std::erase_if(shapes, [](const WarpGroupShape& shape) { return !shape.fits(); });
  std::ranges::for_each(shapes, &WarpGroupShape::fill_shared_memory);
  return shapes;
}

}  // namespace

void add_hopper_candidates(const Problem& problem, Candidates& candidates) {
  const Target& target = problem.program().target();
  if (target.name != "sm_90a" || target.emulated || dtype_bits(problem.input_dtype()) != 16) {
    return;
  }
  const std::int64_t rows = problem.estimated_rows();
  if (2 * rows <= WarpGroupShape::kRows || !has_maps(problem)) {
    return;
  }
  const std::int64_t tiles = problem.estimated_batches() * ceil_div(rows, WarpGroupShape::kRows);
  Candidates own;
  for (const WarpGroupShape& shape : warp_group_shapes(problem, tiles)) {
    own.push_back({shape.name(), [shape](Problem chosen) {
                     stage_irregular_operands(chosen);
                     launch_warp_groups(chosen, shape);
                   }});
  }
  // With few tiles, smaller ones and split keys fill the card better.
  const bool is_likeliest = 3 * tiles >= target.processors;
  candidates.insert(is_likeliest ? candidates.begin() : candidates.end(), own.begin(), own.end());
}

}  // namespace kiln::codegen::attention
