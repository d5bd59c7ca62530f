#include "codegen/sort/schedule.hpp"

#include "codegen/sort/merge_sort.hpp"
#include "codegen/sort/selection.hpp"

namespace kiln::codegen {

void schedule_sort(ProgramBuilder& program, const Body& body) {
  const auto format = sort::EntryFormat::choose(program.assumptions(), body);
  const sort::Task whole = {.rows = size_of(body.rows),
                            .length = size_of(body.columns),
                            .kept = body.kept,
                            .source = sort::keys_of(body),
                            .sink = sort::results_of(body)};
  merge_sort(program, body, format, narrowed(program, body, format, whole));
}

}  // namespace kiln::codegen
