// Kernels of one or more stages of reductions, such as a sum, a softmax or a norm. A team makes one
// pass over its row for each stage, and one more if it stores what depends on the last. A row that
// is split over blocks takes a launch for each pass.
#include <algorithm>
#include <map>

#include "codegen/gpu/crossings.hpp"
#include "codegen/gpu/row_cursor.hpp"
#include "codegen/gpu/schedule.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::Index;

using PartialTensors = std::map<int, std::vector<int>>;  // By step.

// The stores that fall due once `stage` stages are complete.
std::vector<Store> stores_after(const Body& body, int stage, bool per_row) {
  std::vector<Store> stores = body.stores;
  std::erase_if(stores, [&](const Store& store) {
    return store.per_row != per_row || (!per_row && store.stage != stage);
  });
  return stores;
}

class ReduceBlock {
 public:
  ReduceBlock(KernelWriter& writer, const RowLayout& layout, const Index& tile, const Index& part)
      : writer_(writer),
        builder_(writer.builder()),
        body_(writer.body()),
        layout_(layout),
        split_(layout.cluster > 1 ? 0 : part),
        team_(writer, layout, layout.cluster > 1 ? part : 0) {
    for (int number = 0; number < layout.rows_per_team; ++number) {
      const Index row =
          (tile * layout.rows_per_team + number) * layout.teams_per_block() + team_.number();
      Row& added = rows_.emplace_back(Row{RowCursor(writer, layout, team_, row)});
      if (layout.held) {
        added.points = added.cursor.chunk(0);
        if (layout.ragged) {
          added.points.push_back(added.cursor.ends({}));
        }
      }
    }
  }

  void emit_all_stages() {
    for (int stage = 1; stage <= body_.stages(); ++stage) {
      const std::vector<Reducer> reducers = reducers_of(stage);
      const std::vector<Team::Contribution> totals = pass(stage - 1, reducers);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        supply(rows_[i / reducers.size()], *totals[i].reducer, totals[i].partial);
      }
      for (Row& row : rows_) {
        std::ranges::for_each(row.points, &Point::keep_packed);
      }
    }
    finish();
  }

  // The launch of a split row that follows `done` complete stages.
  void emit_one_pass(int done, const PartialTensors& partials) {
    Row& row = rows_.front();
    for (int stage = 1; stage <= done; ++stage) {
      for (const Reducer& reducer : reducers_of(stage)) {
        supply(row, reducer,
               row.cursor.load_partials(partials.at(reducer.step()), reducer, layout_.splits));
      }
    }
    if (done == body_.stages()) {
      return finish();
    }
    const std::vector<Reducer> reducers = reducers_of(done + 1);
    for (const auto& [reducer, partial] : pass(done, reducers)) {
      row.cursor.store_partial(partials.at(reducer->step()), split_, partial);
    }
  }

 private:
  struct Row {
    RowCursor cursor;
    std::vector<Point> points;     ///< If the row is held.
    std::map<int, Value> results;  ///< Of the reductions so far, by step.
  };

  std::vector<Reducer> reducers_of(int stage) {
    std::vector<Reducer> reducers;
    for (const int step : body_.anchors(stage)) {
      reducers.emplace_back(writer_, step);
    }
    return reducers;
  }

  static void supply(Row& row, const Reducer& reducer, const Partial& total) {
    row.results[reducer.step()] = reducer.result(total);
  }

  static void inform(std::span<Point> points, const Row& row) {
    for (Point& point : points) {
      for (const auto& [step, result] : row.results) {
        point.set(step, result);
      }
    }
  }

  static void preload(std::span<Point> points, const Row& row,
                      const std::vector<Reducer>& reducers) {
    inform(points, row);
    for (Point& point : points) {
      for (const Reducer& reducer : reducers) {
        point.preload(reducer.input());
      }
    }
  }

  // This thread's share of each reduction over a held row.
  std::vector<Partial> visit_held(Row& row, const std::vector<Reducer>& reducers,
                                  const std::vector<Store>& stores) const {
    write_points(row.points, stores);
    std::vector<Partial> shares;
    for (const Reducer& reducer : reducers) {
      std::vector<Partial> found;
      for (Point& point : row.points) {
        found.push_back(reducer.read(point, !layout_.across_rows));
      }
      shares.push_back(reducer.combine_all(std::move(found)));
    }
    return shares;
  }

  std::vector<Partial> visit_in_loop(Row& row, const std::vector<Reducer>& reducers,
                                     const std::vector<Store>& stores) {
    std::vector<Accumulator> totals;
    for (const Reducer& reducer : reducers) {
      totals.emplace_back(builder_, reducer.identity(row.cursor.row_lanes()));
    }
    const auto visit = [&](std::vector<Point> points) {
      row.points = std::move(points);
      preload(row.points, row, reducers);
      const std::vector<Partial> shares = visit_held(row, reducers, stores);
      for (std::size_t i = 0; i < reducers.size(); ++i) {
        totals[i].assign(reducers[i].combine(totals[i].read(), shares[i]));
      }
      row.points.clear();
    };
    writer_.loop(split_, row_chunks(writer_.assumptions(), body_, layout_), layout_.splits,
                 [&](const Index& chunk) { visit(row.cursor.chunk(chunk)); });
    if (layout_.ragged) {
      visit({row.cursor.ends(writer_.indices().below(split_, 1))});
    }
    std::vector<Partial> shares;
    std::ranges::transform(totals, std::back_inserter(shares), &Accumulator::read);
    return shares;
  }

  // One pass over the columns, after `done` stages. Returns the team's totals, row by row.
  std::vector<Team::Contribution> pass(int done, const std::vector<Reducer>& reducers) {
    const std::vector<Store> stores = stores_after(body_, done, false);
    for (Row& row : rows_) {
      preload(row.points, row, reducers);
    }
    std::vector<Team::Contribution> contributions;
    for (Row& row : rows_) {
      const std::vector<Partial> shares =
          layout_.held ? visit_held(row, reducers, stores) : visit_in_loop(row, reducers, stores);
      for (std::size_t i = 0; i < reducers.size(); ++i) {
        contributions.push_back({&reducers[i], shares[i]});
      }
    }
    if (!contributions.empty()) {
      team_.all_reduce(contributions);
    }
    return contributions;
  }

  void finish() {
    pass(body_.stages(), {});
    const std::vector<Store> stores = stores_after(body_, body_.stages(), true);
    builder_.branch(writer_.indices().below(team_.member() + split_, 1), [&] {
      for (const Row& row : rows_) {
        Point whole = row.cursor.whole();
        inform({&whole, 1}, row);
        write_points({&whole, 1}, stores);
      }
    });
  }

  KernelWriter& writer_;
  Builder& builder_;
  const Body& body_;
  const RowLayout& layout_;
  Index split_;
  Team team_;
  std::vector<Row> rows_;
};

void launch(KernelWriter writer, const RowLayout& layout, const Index& parts,
            const std::function<void(ReduceBlock&)>& emit) {
  launch_rows(writer, layout, parts, [&](const Index& tile, const Index& part) {
    ReduceBlock block(writer, layout, tile, part);
    emit(block);
  });
}

void launch_passes(ProgramBuilder& program, const Body& body, const RowLayout& layout) {
  if (!layout.is_split()) {
    return launch({program, body, "reduce"}, layout, layout.cluster, &ReduceBlock::emit_all_stages);
  }
  PartialTensors partials;
  for (int done = 0; done <= body.stages(); ++done) {
    std::vector<int> written;
    for (const int step : body.anchors(done + 1)) {
      partials[step] = add_partial_tensors(program, body, layout, step);
      written.insert(written.end(), partials[step].begin(), partials[step].end());
    }
    const bool only_combines = done == body.stages() && stores_after(body, done, false).empty();
    launch({program, body, only_combines ? "combine" : "reduce", written}, layout,
           only_combines ? 1 : layout.splits,
           [&](ReduceBlock& block) { block.emit_one_pass(done, partials); });
  }
}

}  // namespace

void schedule_reduce(ProgramBuilder& program, Body body) {
  const RowLayout layout = choose_row_layout(program, body);
  const ir::Axis vectors = layout.across_rows ? body.rows.back() : body.columns.back();
  Crossings crossings = divert_crossings(program, body, vectors);
  for (Body& copy : crossings.before) {
    schedule_for_gpu(program, std::move(copy));
  }
  launch_passes(program, body, layout);
  for (Body& copy : crossings.after) {
    schedule_for_gpu(program, std::move(copy));
  }
}

}  // namespace kiln::codegen::gpu
