#include "codegen/cpu/schedule.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "codegen/attention/schedule.hpp"
#include "codegen/cpu/matmul.hpp"
#include "codegen/cpu/row_segment.hpp"
#include "codegen/cpu/transpose.hpp"
#include "codegen/sort/schedule.hpp"

namespace kiln::codegen {
namespace cpu {
namespace {

using ir::Index;
using Kind = ir::Group::Kind;

// An atomic addition costs as much as a few threads gain. So one block makes all the additions that
// could meet, in order: their axes become the columns, and the store a load, a sum and a store.
void add_in_order(Body& body) {
  const auto collides = std::ranges::stable_partition(body.rows, [&](const ir::Axis& axis) {
    return depends_on(body.stores[0].offset, axis.variable);
  });
  body.columns.assign(collides.begin(), collides.end());
  body.rows.erase(collides.begin(), collides.end());
  for (Store& store : body.stores) {
    const DType dtype = body.steps[store.value].dtype;
    const int before = static_cast<int>(body.steps.size());
    body.steps.push_back({.kind = Step::Kind::load,
                          .dtype = dtype,
                          .mask = store.mask,
                          .index = store.offset,
                          .number = store.tensor});
    body.steps.push_back({.kind = Step::Kind::element,
                          .dtype = dtype,
                          .operands = {before, store.value},
                          .element = ir::ElementOp::add});
    store.value = before + 1;
    store.accumulates = false;
  }
}

class NestSchedule {
 public:
  NestSchedule(ProgramBuilder& program, Body body)
      : program_(program),
        body_(std::move(body)),
        nest_(choose_nest(program, body_)),
        passes_(plan_passes(program.assumptions(), body_, nest_)) {}

  void emit() {
    if (body_.kind == Kind::scan) {
      return emit_scan();
    }
    if (nest_.is_split()) {
      return emit_split_reductions();
    }
    const bool reduces = body_.kind == Kind::reduce;
    launch(reduces ? "reduce" : (body_.kind == Kind::update ? "update" : "map"), {}, 1,
           [&](RowSegment& segment) {
             for (const Pass& pass : passes_) {
               segment.reduce(pass);
             }
             segment.store_row_results();
           });
  }

 private:
  void emit_scan() {
    const Pass& pass = passes_[0];
    if (nest_.is_split()) {
      launch("scan_totals", add_piece_tensors(pass), nest_.pieces, [&](RowSegment& segment) {
        segment.reduce({.anchors = pass.anchors, .cost = pass.cost});
        segment.save(pass.anchors, tensors_);
      });
    }
    launch("scan", {}, nest_.pieces, [&](RowSegment& segment) { segment.scan(pass, tensors_); });
  }

  void emit_split_reductions() {
    for (const Pass& pass : passes_) {
      const auto emit_pass = [&](RowSegment& segment) {
        for (const Pass* earlier = passes_.data(); earlier != &pass; ++earlier) {
          segment.restore(earlier->anchors, tensors_);
        }
        segment.reduce(pass);
        pass.anchors.empty() ? segment.store_row_results() : segment.save(pass.anchors, tensors_);
      };
      launch(pass.is_idle() ? "combine" : "reduce", add_piece_tensors(pass),
             pass.is_idle() ? 1 : nest_.pieces, emit_pass,
             pass.is_idle() ? nest_.pieces : size_of(body_.columns));
    }
  }

  std::vector<int> add_piece_tensors(const Pass& pass) {
    std::vector<int> added;
    for (const int step : pass.anchors) {
      for (const DType dtype : partial_dtypes(body_, step, i64)) {
        added.push_back(program_.add_temporary(dtype, size_of(body_.rows) * nest_.pieces));
        tensors_[step].push_back(added.back());
      }
    }
    return added;
  }

  // A block takes a piece of a row segment, or as many whole ones as make it worth a thread.
  // `length` is how far each row is gone along, if not over all the columns.
  void launch(std::string_view name, const std::vector<int>& scratch, const Index& pieces,
              const std::function<void(RowSegment&)>& work,
              const std::optional<Index>& length = {}) {
    KernelWriter writer(program_, body_, name, scratch);
    const std::vector<KeptValue>& kept = passes_.back().recalls;
    for (const Store& store : body_.stores) {
      if (kept.empty() || !kept[0].place || kept[0].place->tensor != store.tensor) {
        bypass_caches_if_large(writer, store, nest_.vectorised());
      }
    }
    const Index count = nest_.rows.count();
    const Index points = nest_.rows.elements() * length.value_or(size_of(body_.columns));
    const Index each = pieces == 1 ? units_per_block(body_, points) : 1;
    const Index shares = ceil_div(count, each);
    writer.launch(shares * pieces, 1, nest_.describe(), [&](const Index& block) {
      // Neighbouring blocks go to one thread, so they take the same piece of neighbouring rows.
      const ir::Indices place = unflatten(block, ir::Indices{pieces, shares});
      repeat_share(writer, count, each, place[1], [&](const Index& number) {
        RowSegment segment(writer, nest_, number, place[0]);
        work(segment);
      });
    });
  }

  ProgramBuilder& program_;
  Body body_;
  Nest nest_;
  std::vector<Pass> passes_;
  PieceTensors tensors_;
};

void schedule_loops(ProgramBuilder& program, Body body) {
  if (body.stores[0].accumulates) {
    add_in_order(body);
  } else if (body.columns.empty() && try_schedule_transpose(program, body)) {
    return;
  }
  NestSchedule(program, std::move(body)).emit();
}

}  // namespace
}  // namespace cpu

void schedule_for_cpu(ProgramBuilder& program, Body body) {
  switch (body.kind) {
    case ir::Group::Kind::map:
    case ir::Group::Kind::update:
    case ir::Group::Kind::reduce:
    case ir::Group::Kind::scan:
      return cpu::schedule_loops(program, std::move(body));
    case ir::Group::Kind::sort:
      return schedule_sort(program, body);
    case ir::Group::Kind::matmul:
      return cpu::schedule_product({program, std::move(body)});
    case ir::Group::Kind::attention:
      return schedule_attention(program, std::move(body));
    case ir::Group::Kind::custom:
      internal_error("a custom kernel has no schedule");
  }
}

}  // namespace kiln::codegen
