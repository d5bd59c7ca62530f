#include "codegen/matmul/hooks.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "codegen/schedule/point.hpp"
#include "codegen/schedule/walk.hpp"
#include "embedded/matmul.hpp"

namespace kiln::codegen::matmul {
namespace {

using ir::Index;

constexpr int kMostLanes = 8;
// The sums that an epilogue takes at once: enough to keep its loads in flight.
constexpr int kMostSumBytes = 128;
constexpr int kMostPoints = 8;
constexpr int kMostUnrolledCost = 2048;

}  // namespace

Definitions::Definitions(const Problem& problem, DType dtype)
    : Definitions(problem.program().target(), dtype, problem.sum_dtype()) {
  constant("kProducts", problem.products());
}

Definitions::Definitions(const Target& target, DType dtype, DType sum)
    : text_(fmt::format("typedef {} Sum;\n", dtype_name(sum))) {
  constant("kWave", target.wave);
  constant("kInputBytes", dtype_bytes(dtype));
}

void Definitions::constant(std::string_view name, std::int64_t value) {
  text_ += fmt::format("constexpr int {} = {};\n", name, value);
}

void Definitions::append(std::string_view text) {
  text_.append("\n").append(text).append("\n");
}

Patch::Patch(const Problem& problem, int columns) : columns(columns) {
  const Body& body = problem.body();
  int narrowest = kVectorAlignment;
  for (const Store& store : body.stores) {
    narrowest = std::min(narrowest, dtype_bytes(body.steps[store.value].dtype));
  }
  const int wave = problem.program().target().wave;
  const int wanted = std::min({kVectorAlignment / narrowest, kMostLanes, columns * kRows / wave});
  const Index& extent = problem.columns().extent;
  lanes = problem.program().assumptions().divisible(extent, wanted)
              ? wanted
              : static_cast<int>(known_power_of_two(extent, wanted));
  point_rows = std::max(wave * lanes / columns, 1);
  // Channels that come first lie apart, so a wave goes down the pixels instead.
  if (problem.image() != nullptr && extent != 1 &&
      !is_contiguous_along(body.stores[0].offset, problem.columns())) {
    point_rows = kRows;
  }
  const int sum_bytes = problem.products() * dtype_bytes(problem.sum_dtype());
  points = std::min(kRows / point_rows, kMostPoints);
  while (points > 1 && (points * lanes * sum_bytes > kMostSumBytes ||
                        points * lanes * body.cost() > kMostUnrolledCost)) {
    points /= 2;
  }
  bytes = bytes_for(columns * sum_bytes);
}

void Patch::define(Definitions& definitions) const {
  definitions.constant("kPatchColumns", columns);
  definitions.constant("kLanes", lanes);
  definitions.constant("kPoints", points);
  definitions.constant("kPointRows", point_rows);
  definitions.append(embedded::matmul_patch);
}

Index hook_parameter(KernelWriter& writer, std::string name, const Index& extent) {
  return writer.indices().bind(writer.builder().foreign_value(i32, std::move(name)), extent);
}

void emit_epilogue(KernelWriter& writer, const Problem& problem, const ir::Indices& batch,
                   const Index& row, const Index& column, int lanes, int points, int point_rows,
                   const RowFinder* finder) {
  Builder& builder = writer.builder();
  IndexEmitter& indices = writer.indices();
  const Index& rows = finder != nullptr ? finder->rows : problem.rows().extent;
  const auto find = [&](std::int64_t further) {
    return finder != nullptr
               ? finder->find(row, further)
               : FoundRow{row + further,
                          further == 0 ? Value() : indices.below(row + further, rows)};
  };
  const Value inside =
      builder.both(indices.below(row, rows), indices.below(column, problem.columns().extent));
  builder.branch(inside, [&] {
    std::vector<Point> all;
    int next_sum = 0;
    for (int point = 0; point < points; ++point) {
      const FoundRow own = find(std::int64_t{point} * point_rows);
      all.emplace_back(writer, concatenated(batch, {own.row, column + indices.lane(lanes), 0}),
                       lanes, own.exists);
      for (const Product& product : problem.body().products) {
        std::vector<Value> sums(lanes);
        for (Value& sum : sums) {
          sum = builder.foreign_value(problem.sum_dtype(), fmt::format("sums[{}]", next_sum++));
        }
        all.back().set(product.sum, builder.compose(sums));
      }
    }
    write_points(all, problem.body().stores);
  });
}

Value patch_epilogue(KernelWriter& writer, const Problem& problem, const Patch& patch,
                     const RowFinder* finder) {
  return writer.builder().hook("i32 batch, i32 row, i32 vector, const Sum* sums", [&] {
    const ir::Axes batch = problem.batch();
    const Index number = hook_parameter(writer, "batch", size_of(batch));
    const Index& rows = finder != nullptr ? finder->rows : problem.rows().extent;
    const Index row = hook_parameter(writer, "row", rows + kLargestOverhang);
    const Index vector =
        hook_parameter(writer, "vector", problem.columns().extent + kLargestOverhang);
    emit_epilogue(writer, problem, unflatten(number, extents_of(batch)), row, vector * patch.lanes,
                  patch.lanes, patch.points, patch.point_rows, finder);
  });
}

}  // namespace kiln::codegen::matmul
