#include "codegen/cpu/matmul_blocking.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/cpu/matmul_writer.hpp"

namespace kiln::codegen::cpu {
namespace {

using ir::Index;

/// The most that a tile may have.
struct TileLimits {
  std::int64_t rows;
  std::int64_t vectors;  ///< Across all the products.
  std::int64_t depth;
  std::int64_t shortest_split;  ///< The least depth that is worth a task of its own.
};

// A strip stays in the first-level cache and the panels in the second, which is larger where
// vectors are wider.
constexpr TileLimits kUsualTile = {
    .rows = 256, .vectors = 16, .depth = 256, .shortest_split = 1024};
// With few rows the time goes in reading the right operand. Each step of the depth is then a stream
// for the prefetcher to follow, so they are few and long.
constexpr int kFewTileRows = 16;
constexpr TileLimits kWideTile = {
    .rows = kFewTileRows, .vectors = 64, .depth = 16, .shortest_split = 256};

// Tiles shrink to make this many tasks, but not so far that packing outweighs multiplying. None of
// it depends on the number of threads, so neither does a result.
constexpr int kWantedTasks = 16;
constexpr int kFewestTileRows = 96;
constexpr int kFewestTileVectors = 8;

constexpr int kCacheLineBytes = 64;
constexpr int kFewestStints = 4;
constexpr int kMostPrefetches = 4;

void choose_registers(const matmul::Problem& problem, Blocking& blocking) {
  const matmul::Sizes sizes = problem.sizes();
  const int registers = sum_registers(problem.program().target());
  const std::int64_t rows = ceil_div(sizes.rows, ceil_div(sizes.rows, registers / 2));
  blocking.lanes = sum_lanes(problem, sizes.columns);
  // Evening out the strips of many rows would only give each class of a named size its own binary.
  blocking.strip_rows = sizes.rows <= kFewTileRows ? static_cast<int>(rows) : registers / 2;
  const int vectors = blocking.strip_rows * 4 <= registers ? 4 : 2;
  blocking.panel_vectors = static_cast<int>(std::clamp<std::int64_t>(
      vectors / problem.products(), 1, ceil_div(sizes.columns, blocking.lanes)));
}

// Shares out the `unit`s of `extent` evenly among tiles of at most `wanted` units. If that varies
// with a named size, the kernel takes it as a parameter, and has room for `most`.
Index units_in_tile(const matmul::Problem& problem, const Index& extent, int unit,
                    std::int64_t wanted, std::int64_t most) {
  const Index units = max(ceil_div(extent, unit), 1);
  const Index each = ceil_div(units, ceil_div(units, wanted));
  most = std::min(most, units.range().max);
  if (most == 1) {
    return 1;
  }
  return problem.has_fixed_sizes() ? each : problem.program().symbols().hide(each, {1, most});
}

// Prefetches that came in a burst would stall the core as loads do, so they are spread thinly.
void choose_prefetches(const matmul::Problem& problem, Blocking& blocking) {
  const std::int64_t line_elements = kCacheLineBytes / dtype_bytes(problem.sum_dtype());
  const matmul::Sizes sizes = problem.sizes();
  blocking.stint = blocking.depth;
  if (!blocking.packs_panels || blocking.depth < kFewestStints * line_elements) {
    return;
  }
  blocking.stint = line_elements;
  const std::int64_t panels = blocking.panels.range().max;
  const std::int64_t strips =
      std::min(blocking.strips.range().max, ceil_div(sizes.rows, blocking.strip_rows));
  const auto share = [](std::int64_t runs, std::int64_t takers) {
    return static_cast<int>(std::min<std::int64_t>(ceil_div(runs, takers), kMostPrefetches));
  };
  if (strips > 1) {
    blocking.left_prefetches =
        share(problem.is_read_along_lines(0) ? blocking.stint : blocking.strip_rows, panels);
  }
  if (problem.depth().extent.range().max > blocking.depth) {
    const std::int64_t columns = blocking.tile_columns().range().max;
    blocking.right_prefetches =
        share(problem.is_read_along_lines(1) ? blocking.depth : columns, strips * panels);
  }
}

}  // namespace

std::string Blocking::describe() const {
  return fmt::format("{} {} deep, {} x {} in registers{}", packs_panels ? "packed" : "streamed",
                     depth, strip_rows, panel_columns(),
                     splits > 1 ? "; the depth split over blocks" : "");
}

Blocking choose_blocking(const matmul::Problem& problem) {
  const matmul::Sizes sizes = problem.sizes();
  Blocking blocking;
  choose_registers(problem, blocking);
  blocking.packs_panels = sizes.rows > kFewTileRows || !problem.is_read_along_lines(1) ||
                          !problem.is_read_along_lines(problem.products());
  const TileLimits& limits = blocking.packs_panels ? kUsualTile : kWideTile;
  blocking.depth =
      round_up(std::min(limits.depth, problem.depth().extent.range().max), blocking.lanes);

  const std::int64_t most_strips =
      ceil_div(sizes.rows <= kFewTileRows ? sizes.rows : limits.rows, blocking.strip_rows);
  const std::int64_t most_panels =
      ceil_div(limits.vectors, std::int64_t{blocking.panel_vectors} * problem.products());
  std::int64_t strips = most_strips;
  std::int64_t panels = most_panels;
  const auto tasks = [&] {
    return static_cast<double>(sizes.batches) *
           static_cast<double>(ceil_div(sizes.rows, strips * blocking.strip_rows)) *
           static_cast<double>(ceil_div(sizes.columns, panels * blocking.panel_columns()));
  };
  if (blocking.packs_panels && tasks() < kWantedTasks) {
    panels = ceil_div(panels * kFewestTileVectors, limits.vectors);
  }
  while (tasks() < kWantedTasks && strips * blocking.strip_rows > kFewestTileRows) {
    strips = std::max<std::int64_t>(strips / 2, kFewestTileRows / blocking.strip_rows);
  }
  blocking.strips =
      units_in_tile(problem, problem.rows().extent, blocking.strip_rows, strips, most_strips);
  blocking.panels = units_in_tile(problem, problem.columns().extent, blocking.panel_columns(),
                                  panels, most_panels);
  const auto most_splits = static_cast<std::int64_t>(std::max(kWantedTasks / tasks(), 1.0));
  blocking.splits = static_cast<int>(
      std::clamp<std::int64_t>(sizes.depth / limits.shortest_split, 1, most_splits));
  choose_prefetches(problem, blocking);
  return blocking;
}

}  // namespace kiln::codegen::cpu
