// Running sums and the like. A team goes along its row a chunk at a time, carrying the total so
// far. A row that is split over blocks takes two launches: one for each block's total, then the
// scan.
#include "codegen/gpu/row_cursor.hpp"
#include "codegen/gpu/schedule.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::Index;

class ScanBlock {
 public:
  ScanBlock(KernelWriter& writer, const RowLayout& layout, const Index& tile, Index split)
      : writer_(writer),
        builder_(writer.builder()),
        layout_(layout),
        split_(std::move(split)),
        reducer_(writer, writer.body().anchors(1).at(0)),
        team_(writer, layout, 0),
        row_(writer, layout, team_, tile * layout.teams_per_block() + team_.number()) {}

  void emit_totals(std::span<const int> tensors) {
    row_.store_partial(tensors, split_, go_along(reducer_.identity(row_.row_lanes()), {}));
  }

  void emit_scan(std::span<const int> tensors) {
    go_along(layout_.is_split() ? row_.load_partials(tensors, reducer_, split_)
                                : reducer_.identity(row_.row_lanes()),
             writer_.body().stores);
  }

 private:
  // Returns `start` combined with all of this block's part of the row.
  Partial go_along(const Partial& start, std::span<const Store> stores) {
    IndexEmitter& indices = writer_.indices();
    const Accumulator carry(builder_, start);
    const auto visit = [&](std::vector<Point> points) {
      carry.assign(scan_points(points, carry.read(), stores));
    };
    if (layout_.row_start != 0) {
      visit({row_.head(indices.below(split_, 1))});
    }
    if (layout_.held) {
      visit(row_.chunk(0));
    } else {
      const Index chunks = row_chunks(writer_.assumptions(), writer_.body(), layout_);
      const Index each = ceil_div(chunks, layout_.splits);
      writer_.loop(split_ * each, min((split_ + 1) * each, chunks), 1,
                   [&](const Index& chunk) { visit(row_.chunk(chunk)); });
    }
    if (layout_.ragged) {
      visit({row_.tail(indices.below(layout_.splits - 2, split_))});
    }
    return carry.read();
  }

  // The running values within one point: of each lane along a row, or the one vector across rows.
  std::vector<Partial> scan_lanes(Point& point) const {
    const Partial values = reducer_.read(point, false);
    if (layout_.across_rows) {
      return {values};
    }
    std::vector<Partial> running;
    for (int lane = 0; lane < point.lanes(); ++lane) {
      const Partial value = {builder_.lane(values[0], lane)};
      running.push_back(lane == 0 ? value : reducer_.combine(running.back(), value));
    }
    return running;
  }

  Partial scan_points(std::vector<Point>& points, const Partial& carry,
                      std::span<const Store> stores) {
    for (Point& point : points) {
      point.preload(reducer_.input());
    }
    std::vector<std::vector<Partial>> within;
    std::vector<Partial> before;
    Partial wave_total = reducer_.identity(row_.row_lanes());
    for (Point& point : points) {
      const Team::Prefix prefix =
          team_.scan_in_wave(reducer_, within.emplace_back(scan_lanes(point)).back());
      before.push_back(reducer_.combine(wave_total, prefix.before));
      wave_total = reducer_.combine(wave_total, prefix.total);
    }
    const Team::Prefix waves = team_.scan_across_waves(reducer_, wave_total);
    const Partial base = reducer_.combine(carry, waves.before);
    for (std::size_t slot = 0; slot < points.size(); ++slot) {
      const Partial start = reducer_.combine(base, before[slot]);
      std::vector<Value> results;
      for (const Partial& running : within[slot]) {
        results.push_back(reducer_.result(reducer_.combine(start, running)));
      }
      points[slot].set(reducer_.step(),
                       layout_.across_rows ? results[0] : builder_.compose(results));
    }
    write_points(points, stores);
    return reducer_.combine(carry, waves.total);
  }

  KernelWriter& writer_;
  Builder& builder_;
  const RowLayout& layout_;
  Index split_;
  Reducer reducer_;
  Team team_;
  RowCursor row_;
};

}  // namespace

void schedule_scan(ProgramBuilder& program, Body body) {
  const RowLayout layout = choose_row_layout(program, body);
  std::vector<int> totals;
  const auto launch = [&](KernelWriter writer, void (ScanBlock::*emit)(std::span<const int>)) {
    launch_rows(writer, layout, layout.splits, [&](const Index& tile, const Index& split) {
      ScanBlock block(writer, layout, tile, split);
      (block.*emit)(totals);
    });
  };
  if (layout.is_split()) {
    totals = add_partial_tensors(program, body, layout, body.anchors(1).at(0));
    launch({program, body, "scan_totals", totals}, &ScanBlock::emit_totals);
  }
  launch({program, body, "scan"}, &ScanBlock::emit_scan);
}

}  // namespace kiln::codegen::gpu
