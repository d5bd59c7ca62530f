#include "codegen/attention/results.hpp"

#include "codegen/schedule/point.hpp"

namespace kiln::codegen::attention {

void emit_result(KernelWriter& writer, const Problem& problem, Place place, Value result,
                 Value mask, const RowTotals& totals) {
  Builder& builder = writer.builder();
  const std::span<const Store> stores = problem.body().stores;
  const bool is_split = problem.splits() != 1;
  if (is_split) {
    builder.branch(writer.indices().below(place.channel, 1), [&] {
      const Point row(writer, problem.position(place), 1);
      writer.store(stores[1].tensor, row.locate(stores[1].offset), totals.highest);
      writer.store(stores[2].tensor, row.locate(stores[2].offset), totals.total);
    });
  }
  const int lanes = builder.lanes_of(result);
  place.channel = place.channel + writer.indices().lane(lanes);
  Point point(writer, problem.position(place), lanes, mask);
  point.set(problem.result_step(), result);
  write_points({&point, 1}, is_split ? stores.first(1) : stores);
}

}  // namespace kiln::codegen::attention
