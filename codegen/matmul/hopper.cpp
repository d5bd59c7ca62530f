#include "codegen/matmul/hopper.hpp"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/custom/scalar_call.hpp"
#include "codegen/matmul/boxes.hpp"
#include "codegen/matmul/candidate.hpp"
#include "codegen/matmul/convolution.hpp"
#include "codegen/matmul/hooks.hpp"
#include "codegen/matmul/wgmma.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Index;

constexpr int kThreads = 384;
constexpr int kConsumerWarps = 8;
constexpr int kBarrierBytes = 256;
constexpr int kMostStages = 12;
constexpr int kBandRows = 2048;

bool is_fp8(DType dtype) {
  return dtype == f8e4m3 || dtype == f8e5m2;
}

int room_for_stages(const Problem& problem, const Patch& patch) {
  return problem.program().target().most_shared_bytes() - kBarrierBytes -
         kConsumerWarps * patch.bytes - shared_bytes_for_checks(problem.program(), problem.body());
}

class HopperLaunch {
 public:
  HopperLaunch(const Problem& problem, const HopperShape& shape, const Index& splits)
      : problem_(problem),
        shape_(shape),
        splits_(splits),
        batch_(problem.batch()),
        patch_(problem, patch_columns()) {
    const std::size_t skipped = splits == 1 ? 0 : 1;
    batch_.erase(batch_.begin(), batch_.begin() + static_cast<std::ptrdiff_t>(skipped));
    if (problem.image() != nullptr) {
      boxes_.emplace(problem, shape.box_rows(), shape.has_halo);
    }
    while (ring_bytes() > room_for_stages(problem, patch_)) {
      --stages_;
    }
    ensure(stages_ > 1, "a matmul's stages do not fit");
    for (int operand = 0; operand < problem.operands(); ++operand) {
      Matrix& matrix = matrices_.emplace_back(
          operand == 0 && boxes_ ? Matrix{.tensor = problem.image_tensor(), .depth_stride = 1}
                                 : problem.matrix(operand).value());
      // From the innermost, and always two.
      std::ranges::reverse(matrix.batch_strides);
      matrix.batch_strides.resize(2);
    }
  }

  void emit() {
    KernelWriter writer(problem_.program(), problem_.body(), "matmul");
    Builder& builder = writer.builder();
    Kernel& kernel = builder.kernel();
    kernel.definitions = definitions();
    writer.will_await_predecessor();
    kernel.min_blocks = 1;
    kernel.cluster = shape_.cluster();
    kernel.dynamic_shared_bytes = ring_bytes() + kConsumerWarps * patch_.bytes + kBarrierBytes;

    const Index rows = boxes_ ? boxes_->rows() : problem_.rows().extent;
    const Index& columns = problem_.columns().extent;
    const Index tiles = ceil_div(rows, std::int64_t{shape_.rows()} * shape_.cluster_rows) *
                        ceil_div(columns, std::int64_t{shape_.columns} * shape_.cluster_columns) *
                        size_of(problem_.batch());
    const Index blocks =
        min(tiles, writer.target().processors / shape_.cluster()) * shape_.cluster();
    const std::string schedule = fmt::format("{}; {} stages", shape_.name(), stages_);
    writer.launch(blocks, kThreads, schedule, [&](const Index& /*block*/) {
      std::vector<Value> operands;
      for (int operand = 0; operand < problem_.operands(); ++operand) {
        operands.push_back(writer.tensor_map(matrices_[operand].tensor, map_of(operand)));
      }
      operands.resize(3, operands.back());
      const Index steps = ceil_div(
          boxes_ ? boxes_->steps() : ceil_div(problem_.depth().extent, step_depth()), splits_);
      for (const Index& size : {rows, columns, steps, splits_, batch_extent(1), batch_extent(0)}) {
        operands.push_back(builder.cast(writer.indices().emit(size), u32));
      }
      if (boxes_) {
        const RowFinder finder = boxes_->row_finder(writer);
        operands.push_back(boxes_->source_hook(writer));
        operands.push_back(patch_epilogue(writer, problem_, patch_, &finder));
      } else {
        operands.push_back(builder.integer(i32, 0));
        operands.push_back(patch_epilogue(writer, problem_, patch_));
      }
      builder.foreign_statement("hopper_matmul({}, {}, {}, {{{}, {}, {}, {}, {}, {}}}, {}, {})",
                                std::move(operands));
    });
  }

 private:
  int step_depth() const { return HopperShape::kStepBytes / dtype_bytes(problem_.input_dtype()); }

  int steps_served() const { return boxes_ ? boxes_->steps_served() : 1; }
  int slab_lines() const { return shape_.has_halo ? boxes_->pixels() : HopperShape::kSlabRows; }
  int left_tiles() const { return (stages_ + steps_served() - 2) / steps_served() + 1; }

  int ring_bytes() const {
    const int left = left_tiles() * shape_.rows() / HopperShape::kSlabRows * slab_lines();
    return (left + stages_ * problem_.products() * shape_.columns) * HopperShape::kStepBytes;
  }

  int patch_columns() const {
    const int widest = HopperShape::kPatchWidth / problem_.products();
    return std::gcd(shape_.columns, widest);
  }

  int rows_loaded() const {
    const int needed = shape_.rows_loaded(problem_.sizes().rows);
    return matrices_[0].along_depth() && !boxes_ ? needed : shape_.rows();
  }

  Index batch_extent(std::size_t from_inside) const {
    return from_inside < batch_.size() ? batch_[batch_.size() - 1 - from_inside].extent : 1;
  }

  int batch_bits(const Matrix& matrix) const {
    return (matrix.batch_strides[0] != 0 ? 1 : 0) +
           (matrix.batch_strides[1] != 0 || boxes_ ? 2 : 0);
  }

  TensorMap map_of(int operand) const {
    if (operand == 0 && boxes_) {
      return boxes_->map(*problem_.image());
    }
    const Matrix& matrix = matrices_[operand];
    const Index& lines = problem_.lines(operand).extent;
    const Index& depth = boxes_ ? problem_.image()->windows.channels : problem_.depth().extent;
    const int sharers = operand == 0 ? shape_.cluster_columns : shape_.cluster_rows;
    const int tile_lines = operand == 0 ? rows_loaded() : shape_.columns;
    TensorMap map = {
        .start = matrix.start,
        .sizes = matrix.along_depth() ? ir::Indices{depth, lines} : ir::Indices{lines, depth},
        .strides = {matrix.stride()},
        .box = {step_depth(), (matrix.along_depth() ? tile_lines : step_depth()) / sharers, 1, 1}};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const bool varies = matrix.batch_strides[axis] != 0;
      map.sizes.push_back(varies ? batch_extent(axis) : 1);
      map.strides.push_back(varies ? matrix.batch_strides[axis] : matrix.stride());
    }
    if (boxes_) {
      const ir::Indices taps = problem_.image()->windows.depth_shape();
      map.sizes.back() = taps[0] * taps[1];
      map.strides.back() = depth * matrix.depth_stride;
    }
    return map;
  }

  std::string definitions() const {
    Definitions definitions(problem_, problem_.input_dtype());
    definitions.constant("kSlabs", shape_.slabs);
    definitions.constant("kTileColumns", shape_.columns);
    definitions.constant("kTakeTurns", shape_.take_turns ? 1 : 0);
    definitions.constant("kClusterRows", shape_.cluster_rows);
    definitions.constant("kClusterColumns", shape_.cluster_columns);
    definitions.constant("kBandRows", kBandRows);
    definitions.constant("kRowsLoaded", rows_loaded());
    definitions.constant("kStages", stages_);
    definitions.constant("kLeftTiles", left_tiles());
    definitions.constant("kStepsServed", steps_served());
    definitions.constant("kSlabLines", slab_lines());
    definitions.constant("kBoxRows", shape_.box_rows());
    definitions.constant("kGroupPitch", boxes_ ? boxes_->group_pitch() : Boxes::kSide);
    definitions.constant("kTapPitch", boxes_ ? boxes_->tap_pitch() : 0);
    definitions.constant("kQuarters", instructions_in_step(problem_));
    definitions.constant("kSumsInRuns", is_fp8(problem_.input_dtype()) ? 1 : 0);
    definitions.constant("kLeftAlongDepth", matrices_[0].along_depth() ? 1 : 0);
    definitions.constant("kLeftIsWindows", boxes_ ? 1 : 0);
    definitions.constant("kRightAlongDepth", matrices_[1].along_depth() ? 1 : 0);
    definitions.constant("kLeftBatches", batch_bits(matrices_[0]));
    definitions.constant("kRightBatches", batch_bits(matrices_[1]));
    definitions.constant("kTwinBatches", batch_bits(matrices_.back()));
    patch_.define(definitions);
    definitions.append(embedded::matmul_hopper_instructions);
    definitions.append(
        wgmma_wrapper("multiply_slab", problem_.input_dtype(), shape_.columns * problem_.products(),
                      matrices_[0].along_depth() ? WgmmaLeft::along_depth : WgmmaLeft::along_lines,
                      matrices_[1].along_depth()));
    definitions.append(embedded::matmul_hopper);
    return std::move(definitions).text();
  }

  const Problem& problem_;
  const HopperShape& shape_;
  Index splits_;
  ir::Axes batch_;  ///< Without the splits.
  Patch patch_;
  int stages_ = kMostStages;
  std::vector<Matrix> matrices_;
  std::optional<Boxes> boxes_;
};

}  // namespace

int HopperShape::rows_loaded(std::int64_t problem_rows) const {
  const int granule = 16 * cluster_columns;
  return static_cast<int>(std::min<std::int64_t>(round_up(problem_rows, granule), rows()));
}

std::string HopperShape::name() const {
  return fmt::format("wgmma {}x{}{}{}, cluster {}x{}{}", rows(), columns,
                     take_turns ? " in turns" : "", has_halo ? " with a halo" : "", cluster_rows,
                     cluster_columns, splits > 1 ? fmt::format(", depth in {}", splits) : "");
}

HopperOperand hopper_operand(const Problem& problem, int operand) {
  if (operand == 0 && problem.image() != nullptr) {
    return {Boxes::need_staging(problem), true};
  }
  const auto direction = [&](int number) {
    const std::optional<Matrix> matrix = problem.matrix(number);
    return matrix ? matrix->along_depth() : !problem.is_read_along_lines(number);
  };
  // Only 16-bit operands can be turned as they are read, and twins are read as one.
  const bool along_depth =
      dtype_bytes(problem.input_dtype()) != 2 || direction(operand == 0 ? 0 : 1);
  const std::optional<Matrix> matrix = problem.matrix(operand);
  return {!matrix || matrix->along_depth() != along_depth, along_depth};
}

int instructions_in_step(const Problem& problem) {
  constexpr int kInstructionBytes = 32;
  const DType dtype = problem.input_dtype();
  const std::optional<std::int64_t> channels =
      problem.image() != nullptr ? windows_in_runs(problem, dtype).channels.constant()
                                 : std::nullopt;
  const std::int64_t bytes = channels ? *channels * dtype_bytes(dtype) : HopperShape::kStepBytes;
  return static_cast<int>(
      ceil_div(std::min<std::int64_t>(bytes, HopperShape::kStepBytes), kInstructionBytes));
}

void emit_hopper(Problem problem, const HopperShape& shape) {
  for (int operand = 0; operand < problem.operands(); ++operand) {
    const HopperOperand form = hopper_operand(problem, operand);
    if (form.is_staged) {
      stage_operand(problem, operand, problem.input_dtype(), form.along_depth);
    }
  }
  launch_in_parts(std::move(problem), shape.splits, [&](const Problem& part, const Index& splits) {
    HopperLaunch(part, shape, splits).emit();
  });
}

}  // namespace kiln::codegen::matmul
