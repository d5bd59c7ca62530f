// The configurations of templates/streamed.cuh.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/kernel/element.hpp"
#include "codegen/matmul/candidate.hpp"
#include "codegen/matmul/dequantize.hpp"
#include "codegen/matmul/unit.hpp"
#include "codegen/schedule/point.hpp"
#include "codegen/schedule/walk.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Index;

constexpr int kMostRows = 64;
constexpr int kMostPieces = 4;
constexpr double kBusyWaves = 48;  // On one multiprocessor, to hide the latency of loads.
// How fast blocks read the left operand, if it stays in their multiprocessor's cache and if not.
constexpr int kMostNearBytes = 64 * 1024;
constexpr double kNearBytesPerMicrosecond = 4e7;
constexpr double kFarBytesPerMicrosecond = 1.5e7;
constexpr int kMostShareBytes = 40 * 1024;

struct StreamedShape {
  int rows = Unit::kSide;
  int columns = Unit::kSide;  ///< Of each product.
  int waves = 1;
  int pieces = 1;
  int unrolled = 1;
};

std::string name_of(const Unit& unit, const StreamedShape& shape) {
  return fmt::format("streamed {} {}x{} by {} waves, {} runs of {} at once", unit.name, shape.rows,
                     shape.columns, shape.waves, shape.unrolled,
                     shape.pieces * kVectorAlignment / dtype_bytes(unit.dtype));
}

class StreamedLaunch {
 public:
  StreamedLaunch(const Problem& problem, const Unit& unit, const StreamedShape& shape)
      : problem_(problem),
        unit_(unit),
        shape_(shape),
        writer_(problem.program(), problem.body(), "matmul"),
        builder_(writer_.builder()),
        lanes_(shape.pieces * kVectorAlignment / dtype_bytes(unit.dtype)),
        runs_(floor_div(problem.depth().extent, lanes_)),
        rounds_(ceil_div(runs_, std::int64_t{shape.waves} * unit.groups)) {}

  void emit() {
    const ir::Indices grid = concatenated(extents_of(problem_.batch()),
                                          {ceil_div(problem_.columns().extent, shape_.columns)});
    const int threads = shape_.waves * writer_.target().wave;
    writer_.launch(product(grid), threads, name_of(unit_, shape_), [&](const Index& block) {
      batch_ = unflatten(block, grid);
      first_column_ = batch_.back() * shape_.columns;
      batch_.pop_back();
      std::vector<Value> operands = {writer_.indices().emit(rounds_)};
      for (int operand = 0; operand < problem_.operands(); ++operand) {
        operands.push_back(operand_hook(operand));
      }
      operands.resize(4, operands.back());
      operands.push_back(builder_.hook("i32 row, i32 column, const Sum* sums", [&] {
        const Index row = hook_parameter(writer_, "row", shape_.rows);
        const Index column = hook_parameter(writer_, "column", shape_.columns);
        emit_epilogue(writer_, problem_, batch_, row, first_column_ + column, 1, 1, 1);
      }));
      builder_.kernel().definitions = definitions();
      builder_.foreign_statement("streamed_matmul({}, {}, {}, {}, {})", std::move(operands));
    });
  }

 private:
  std::string definitions() const {
    Definitions definitions(problem_, unit_.dtype);
    definitions.constant("kTileRows", shape_.rows);
    definitions.constant("kTileColumns", shape_.columns);
    definitions.constant("kWaves", shape_.waves);
    definitions.constant("kPieces", shape_.pieces);
    definitions.constant("kRoundsUnrolled", shape_.unrolled);
    unit_.define(definitions);
    if (dequantizes_) {
      define_dequantize(definitions);
    }
    definitions.append(embedded::matmul_streamed);
    return std::move(definitions).text();
  }

  // `index`, or the last below `extent`. Reading that again is cheaper than a mask.
  Index clamped(const Index& index, const Index& extent) {
    IndexEmitter& indices = writer_.indices();
    return provably_less(index, extent)
               ? index
               : indices.bind(indices.emit(min(index, extent - 1)), extent);
  }

  Value operand_hook(int operand) {
    return builder_.hook("i32 line, i32 run, Words* pieces", [&] {
      IndexEmitter& indices = writer_.indices();
      const bool is_left = operand == 0;
      const Index in_tile = hook_parameter(
          writer_, "line", is_left ? round_up(shape_.rows, Unit::kSide) : shape_.columns);
      const Index line =
          clamped(is_left ? in_tile : first_column_ + in_tile, problem_.lines(operand).extent);
      const Index run = hook_parameter(writer_, "run", rounds_ * shape_.waves * unit_.groups);
      const Index depth = clamped(run, runs_) * lanes_ + indices.lane(lanes_);
      Point point(writer_, concatenated(batch_, {is_left ? line : 0, is_left ? 0 : line, depth}),
                  lanes_);
      const int step = problem_.step_of(operand);
      const Value inside = indices.below(run, runs_);
      if (const std::optional<PackedWeights> weights = load_packed_weights(writer_, point, step)) {
        dequantize_pieces(*weights, inside);
      } else {
        copy_pieces(emit_cast(builder_, point.value(step), problem_.input_dtype(), unit_.dtype),
                    inside);
      }
    });
  }

  void copy_pieces(Value run, Value inside) {
    run = builder_.where(inside, builder_.splat(run, lanes_), builder_.constant({unit_.dtype, 0}));
    for (int piece = 0; piece < shape_.pieces; ++piece) {
      std::vector<int> selection(lanes_ / shape_.pieces);
      std::iota(selection.begin(), selection.end(), piece * lanes_ / shape_.pieces);
      builder_.foreign_statement(fmt::format("pieces[{}] = Words{{{{{{}}}}}}", piece),
                                 {builder_.pick({run}, selection)});
    }
  }

  void dequantize_pieces(const PackedWeights& weights, Value inside) {
    dequantizes_ = true;
    const Value zero = builder_.real(f32, 0);
    for (int piece = 0; piece < shape_.pieces; ++piece) {
      builder_.foreign_statement(
          fmt::format("pieces[{}] = dequantize_word({{}}, {{}}, {{}})", piece),
          {builder_.lane(weights.words, piece), builder_.where(inside, weights.scale, zero),
           builder_.where(inside, weights.offset, zero)});
    }
  }

  const Problem& problem_;
  const Unit& unit_;
  const StreamedShape& shape_;
  KernelWriter writer_;
  Builder& builder_;
  int lanes_;
  Index runs_;
  Index rounds_;
  ir::Indices batch_;
  Index first_column_;
  bool dequantizes_ = false;
};

void add_for(const Problem& problem, bool swapped, Candidates& candidates) {
  const Target& target = problem.program().target();
  const Unit unit = unit_for(problem).value();
  const Sizes sizes = problem.sizes();
  const int bytes = dtype_bytes(unit.dtype);
  // A run is 16 bytes of what is read, which may be several times that once it is unpacked.
  const double growth = bytes / std::max(problem.loaded_bytes(1), 0.5);
  int pieces = growth > 3 ? kMostPieces : growth > 1.5 ? 2 : 1;
  const auto fits_depth = [&] {
    return problem.program().assumptions().divisible(problem.depth().extent,
                                                     pieces * kVectorAlignment / bytes);
  };
  if (sizes.rows > kMostRows || problem.is_read_along_lines(1)) {
    return;
  }
  while (!fits_depth()) {
    pieces /= 2;
    if (pieces == 0) {
      return;
    }
  }
  const auto rows = static_cast<int>(round_up(sizes.rows, Unit::kSide / 2));
  const double memory = memory_microseconds(problem);
  const double left_rate = sizes.rows * sizes.depth * bytes <= kMostNearBytes
                               ? kNearBytesPerMicrosecond
                               : kFarBytesPerMicrosecond;
  for (const int columns : {16, 32, 64}) {
    for (const int waves : {4, 8, 16}) {
      for (const int unrolled : {4, 1}) {
        const int width = columns * problem.products();
        if (waves * rows * (width + 4) * dtype_bytes(problem.sum_dtype()) > kMostShareBytes ||
            unrolled * pieces * width > 512) {
          continue;
        }
        const std::int64_t blocks = sizes.batches * ceil_div(sizes.columns, columns);
        // Each block reads all of the left operand, from a cache.
        const double left_bytes = static_cast<double>(blocks * sizes.rows * sizes.depth) * bytes;
        const double share = static_cast<double>(blocks) / target.processors;
        const double starving = std::max(1.0, std::sqrt(kBusyWaves / (share * waves)));
        const double unpacking = growth > 1.5 ? memory * std::ceil(share) / share / 2 : 0;
        const double microseconds = kLaunchMicroseconds + (memory + unpacking) * starving +
                                    left_bytes / left_rate + 0.02 * waves;
        const StreamedShape shape = {rows, columns, waves, pieces, unrolled};
        candidates.push_back({name_of(unit, shape) + (swapped ? ", turned" : ""), microseconds,
                              [unit, shape, swapped](Problem own) {
                                if (swapped) {
                                  own.swap_sides();
                                }
                                StreamedLaunch(own, unit, shape).emit();
                              }});
      }
    }
  }
}

}  // namespace

void add_streamed_candidates(const Problem& problem, Candidates& candidates) {
  if (!unit_for(problem)) {
    return;
  }
  const Sizes sizes = problem.sizes();
  Problem own = problem;
  const bool swapped = problem.products() == 1 && sizes.columns < sizes.rows;
  if (swapped) {
    own.swap_sides();
  }
  add_for(own, swapped, candidates);
}

}  // namespace kiln::codegen::matmul
