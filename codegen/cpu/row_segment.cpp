#include "codegen/cpu/row_segment.hpp"

#include <algorithm>

#include "codegen/schedule/walk.hpp"

namespace kiln::codegen::cpu {
namespace {

using ir::Index;

// A cheap pass waits for its own additions, unless it makes several side by side.
constexpr int kUnroll = 4;
constexpr int kMostUnrolledCost = 8;

// The running values within a vector, in as many steps as its width has halvings.
Partial scan_lanes(Builder& builder, const Reducer& reducer, Partial values) {
  const int lanes = builder.lanes_of(values[0]);
  const Value nothing = reducer.identity(lanes)[0];
  for (int distance = 1; distance < lanes; distance *= 2) {
    std::vector<int> shift(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      shift[lane] = lanes + lane - distance;
    }
    values = reducer.combine({builder.pick({nothing, values[0]}, shift)}, values);
  }
  return values;
}

}  // namespace

RowSegment::RowSegment(KernelWriter& writer, const Nest& nest, Index number, Index piece)
    : writer_(writer),
      builder_(writer.builder()),
      nest_(nest),
      number_(std::move(number)),
      piece_(std::move(piece)) {}

void RowSegment::for_each_row(const std::function<void(const Spot&)>& body) {
  nest_.rows.visit_each(writer_, number_, nest_.is_compact, body);
}

void RowSegment::for_each_column_segment(const SegmentBody& body) {
  const Index count = nest_.columns.count();
  repeat_share(writer_, count, ceil_div(count, nest_.pieces), piece_, [&](const Index& segment) {
    for_each_row([&](const Spot& row) { body(row, segment); });
  });
}

Totals& RowSegment::add_totals(int step, int lanes) {
  const bool is_long = (nest_.columns.count() * nest_.columns.length()).range().max > kUnroll;
  return totals_.emplace_back(writer_, step, nest_.rows, lanes, is_long);
}

// The values of the first `count` reductions, by step.
std::map<int, Value> RowSegment::results(const Spot& row, std::size_t count) const {
  std::map<int, Value> known;
  for (std::size_t number = 0; number < count; ++number) {
    const Reducer& reducer = totals_[number].reducer();
    known[reducer.step()] = reducer.result(totals_[number].read(row.slot));
  }
  return known;
}

Point RowSegment::point_at(const Spot& row, const Spot& column,
                           const std::map<int, Value>& known) const {
  Point point(writer_, concatenated(row.position, column.position), nest_.lanes(),
              builder_.both(row.mask, column.mask));
  for (const auto& [step, value] : known) {
    point.set(step, value);
  }
  return point;
}

void RowSegment::run_point(const Pass& pass, Point& point, const Index& vector) {
  const int lanes = nest_.lanes();
  const auto on_stack = [&] { return writer_.indices().emit(vector * lanes); };
  for (const auto& [step, place] : pass.recalls) {
    point.set(step, place ? writer_.load(place->tensor, point.locate(place->offset), point.mask())
                          : builder_.load(kept_, on_stack(), lanes));
  }
  for (const auto& [step, place] : pass.keeps) {
    if (place) {
      writer_.store(place->tensor, point.locate(place->offset), point.value(step), point.mask());
    } else {
      builder_.store(kept_, on_stack(), builder_.splat(point.value(step), lanes));
    }
  }
  if (pass.prefetches) {
    prefetch_next_row(point);
  }
  write_points({&point, 1}, pass.stores);
}

void RowSegment::prefetch_next_row(const Point& point) {
  const Body& body = writer_.body();
  IndexEmitter& indices = writer_.indices();
  for (const Access& access : body.streams()) {
    const Index stride = stride_of(access.offset, body.rows.back().variable).value_or(0);
    if (access.step != kNoStep && body.steps[access.step].mask == kNoStep && stride != 0 &&
        is_contiguous_along(access.offset, body.columns.back())) {
      const Index next = point.locate(access.offset + stride);
      builder_.prefetch(writer_.buffer(access.tensor),
                        indices.emit(indices.in_lane(next, nest_.lanes(), 0)));
    }
  }
}

// With nothing held for each vector, they may start wherever suits the result.
void RowSegment::only_store(const Pass& pass) {
  const auto store_at = [&](const Spot& row, const Spot& column,
                            const std::map<int, Value>& known) {
    Point point = point_at(row, column, known);
    run_point(pass, point, 0);
  };
  if (writer_.body().columns.empty()) {
    return nest_.rows.visit_aligned(writer_, number_, pass.stores, std::identity(),
                                    [&](const Spot& row) { store_at(row, {}, {}); });
  }
  for_each_column_segment([&](const Spot& row, const Index& segment) {
    const std::map<int, Value> known = results(row, totals_.size());
    nest_.columns.visit_aligned(
        writer_, segment, pass.stores,
        [&](const ir::Indices& columns) { return concatenated(row.position, columns); },
        [&](const Spot& column) { store_at(row, column, known); });
  });
}

void RowSegment::reduce(const Pass& pass) {
  if (pass.is_idle()) {
    return;
  }
  const bool recalls_from_stack = !pass.recalls.empty() && !pass.recalls[0].place;
  if (pass.anchors.empty() && !recalls_from_stack && !nest_.is_compact &&
      (nest_.columns.lanes() > 1 || writer_.body().columns.empty())) {
    return only_store(pass);
  }
  const std::size_t earlier = totals_.size();
  for (const int step : pass.anchors) {
    add_totals(step, nest_.lanes());
  }
  if (!pass.keeps.empty() && !pass.keeps[0].place) {
    kept_ = builder_.shared_buffer(writer_.body().steps[pass.keeps[0].step].dtype,
                                   std::min(nest_.padded_points().range().max, kMostKeptPoints));
  }
  const bool unrolls = !pass.anchors.empty() && pass.cost <= kMostUnrolledCost;
  const int unroll = nest_.is_compact ? 0 : (unrolls ? kUnroll : 1);
  for_each_column_segment([&](const Spot& row, const Index& segment) {
    const std::map<int, Value> known = results(row, earlier);
    std::vector<Accumulator> subtotals;
    for (std::size_t number = earlier; number < totals_.size(); ++number) {
      subtotals.emplace_back(builder_, totals_[number].reducer().identity(nest_.lanes()));
    }
    const int unroll_here = row.mask ? std::min(unroll, 1) : unroll;
    nest_.columns.visit(writer_, segment, unroll_here, [&](std::span<const Spot> columns) {
      std::vector<Point> points;
      for (const Spot& column : columns) {
        const Index along = segment * nest_.columns.length() + column.slot;
        run_point(pass, points.emplace_back(point_at(row, column, known)),
                  along * nest_.rows.length() + row.slot);
      }
      for (std::size_t number = 0; number < subtotals.size(); ++number) {
        const Reducer& reducer = totals_[earlier + number].reducer();
        std::vector<Partial> found;
        for (Point& point : points) {
          found.push_back(reducer.read(point));
        }
        subtotals[number].assign(
            reducer.combine(subtotals[number].read(), reducer.combine_all(std::move(found))));
      }
    });
    for (std::size_t number = 0; number < subtotals.size(); ++number) {
      totals_[earlier + number].add(row.slot, subtotals[number].read());
    }
  });
  for (std::size_t number = earlier; number < totals_.size() && nest_.columns.lanes() > 1;
       ++number) {
    totals_[number].fold_lanes();
  }
}

void RowSegment::scan(const Pass& pass, const PieceTensors& before) {
  const int step = pass.anchors.at(0);
  Totals& carried = add_totals(step, nest_.rows.lanes());
  const Reducer& reducer = carried.reducer();
  if (nest_.is_split()) {
    add_pieces(carried, before.at(step), piece_);
  }
  const int lanes_along = nest_.columns.lanes();
  const auto last_lane = [&](const Partial& partial) {
    return lanes_along == 1 ? partial : Partial{builder_.lane(partial[0], lanes_along - 1)};
  };
  for_each_column_segment([&](const Spot& row, const Index& segment) {
    const Partial base = carried.read(row.slot);
    const Accumulator subtotal(builder_, reducer.identity(nest_.lanes()));
    nest_.columns.visit_each(writer_, segment, nest_.is_compact, [&](const Spot& column) {
      Point point = point_at(row, column, {});
      const Partial values = reducer.read(point);
      const Partial within = lanes_along == 1 ? values : scan_lanes(builder_, reducer, values);
      const Partial so_far = subtotal.read();
      subtotal.assign(reducer.combine(so_far, last_lane(within)));
      point.set(step, reducer.result(reducer.combine(base, reducer.combine(so_far, within))));
      write_points({&point, 1}, pass.stores);
    });
    carried.add(row.slot, last_lane(subtotal.read()));
  });
}

void RowSegment::store_row_results() {
  std::vector<Store> stores = writer_.body().stores;
  std::erase_if(stores, [](const Store& store) { return !store.per_row; });
  if (stores.empty()) {
    return;
  }
  builder_.branch(writer_.indices().below(piece_, 1), [&] {
    for_each_row([&](const Spot& row) {
      Point point(writer_, concatenated(row.position, ir::Indices(writer_.body().columns.size())),
                  nest_.rows.lanes(), row.mask);
      for (const auto& [step, value] : results(row, totals_.size())) {
        point.set(step, value);
      }
      write_points({&point, 1}, stores);
    });
  });
}

Index RowSegment::piece_offset(const Spot& row, const Index& piece) const {
  const ir::Axes& rows = writer_.body().rows;
  return piece * size_of(rows) + flatten(row.position, extents_of(rows));
}

void RowSegment::save(const std::vector<int>& anchors, const PieceTensors& tensors) {
  for_each_row([&](const Spot& row) {
    for (std::size_t number = 0; number < anchors.size(); ++number) {
      const Partial total = totals_[totals_.size() - anchors.size() + number].read(row.slot);
      for (std::size_t part = 0; part < total.size(); ++part) {
        const int tensor = tensors.at(anchors[number])[part];
        writer_.store(tensor, piece_offset(row, piece_),
                      builder_.cast(total[part], writer_.program().tensor(tensor).dtype), row.mask);
      }
    }
  });
}

void RowSegment::restore(const std::vector<int>& anchors, const PieceTensors& tensors) {
  for (const int step : anchors) {
    add_pieces(add_totals(step, nest_.rows.lanes()), tensors.at(step), nest_.pieces);
  }
}

void RowSegment::add_pieces(Totals& totals, const std::vector<int>& tensors, const Index& count) {
  repeat(writer_, count, [&](const Index& piece) {
    nest_.rows.visit_each(writer_, number_, true, [&](const Spot& row) {
      Partial saved;
      for (const int tensor : tensors) {
        saved.push_back(writer_.load(tensor, piece_offset(row, piece), row.mask));
      }
      totals.add(row.slot, saved);
    });
  });
}

}  // namespace kiln::codegen::cpu
