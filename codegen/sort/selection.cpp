// Cut a row into groups, and call the first entry of each, in sorted order, its leader. The first k
// entries of the row are all in the groups of the first k leaders. So one pass finds the leaders,
// and two short sorts do the rest: of n / g leaders, and of the k * g members of the chosen groups.
#include "codegen/sort/selection.hpp"

#include <fmt/core.h>

#include "codegen/schedule/reducer.hpp"
#include "codegen/sort/merge_sort.hpp"

namespace kiln::codegen::sort {
namespace {

using ir::ElementOp;
using ir::Index;

// Below these, sorting the whole row is quicker than two more launches.
constexpr std::int64_t kShortestRow = 1024;
constexpr std::int64_t kLeastRatio = 32;

constexpr int kLoadsInFlight = 8;  // And so the smallest group.
constexpr std::int64_t kLargestGroup = 1024;
constexpr int kGpuThreads = 256;
constexpr int kCpuKeysPerBlock = 32768;

// `spacing` groups lie interleaved in a slab of the row, so that they are read side by side.
struct Groups {
  Index size;  ///< A power of two, as is `spacing`.
  int spacing;
  Index slabs;

  Index per_row() const { return slabs * spacing; }
};

// The two sorts are shortest when they are equally long.
Groups choose_groups(ProgramBuilder& program, const Task& task) {
  std::int64_t size = kLoadsInFlight;
  while (size < kLargestGroup &&
         program.assumptions().at_most(2 * size * size * task.kept - task.length, 0)) {
    size *= 2;
  }
  const Target& target = program.target();
  const int spacing = target.is_gpu() ? target.wave : target.vector_bytes / 4;
  const bool is_fixed = task.length.constant() && task.kept.constant();
  const Index chosen =
      is_fixed ? size : program.symbols().hide(size, {kLoadsInFlight, kLargestGroup});
  return {chosen, spacing, ceil_div(task.length, chosen * spacing)};
}

// The leaders of `lanes` groups from `group` on.
Entry leaders_at(const Entries& entries, const Task& task, const Groups& groups, const Index& row,
                 const Index& group, int lanes) {
  KernelWriter& writer = entries.writer();
  IndexEmitter& indices = writer.indices();
  const Index first = floor_div(group, groups.spacing) * groups.spacing * groups.size +
                      floor_mod(group, groups.spacing);
  const Accumulator leaders(writer.builder(), entries.padding(lanes));
  writer.loop(0, floor_div(groups.size, kLoadsInFlight), 1, [&](const Index& batch) {
    std::vector<Entry> members;
    for (int member = 0; member < kLoadsInFlight; ++member) {
      const Index column = first + (batch * kLoadsInFlight + member) * groups.spacing;
      const Value mask = indices.below(column + indices.lane(lanes), task.length);
      members.push_back(task.source.read(entries, {row, column, lanes, mask}));
    }
    Entry leader = leaders.read();
    for (const Entry& member : members) {
      leader = entries.ordered(leader, member).first;
    }
    leaders.assign(leader);
  });
  return leaders.read();
}

// A GPU thread finds one leader at a time, and a CPU those of a whole slab.
void find_leaders(KernelWriter writer, const EntryFormat& format, const Task& task,
                  const Groups& groups, const Sink& sink) {
  const bool is_gpu = writer.target().is_gpu();
  const int lanes = is_gpu ? 1 : groups.spacing;
  const Index per_row = groups.slabs * (groups.spacing / lanes);
  const Index steps = task.rows * per_row;
  const Index per_block =
      is_gpu ? kGpuThreads : max(floor_div(kCpuKeysPerBlock / lanes, groups.size), 1);
  const auto find = [&](const Index& step) {
    const Entries entries(writer, format);
    const auto [row, part] = share_of(step, task.rows, per_row, task.source.across_rows);
    sink.write(entries, {row, part * lanes, lanes},
               leaders_at(entries, task, groups, row, part * lanes, lanes));
  };
  const std::string schedule = fmt::format(
      "the best of each {} keys", writer.program().symbols().revealed(groups.size).to_string());
  writer.launch(
      ceil_div(steps, per_block), is_gpu ? kGpuThreads : 1, schedule, [&](const Index& block) {
        IndexEmitter& indices = writer.indices();
        if (!is_gpu) {
          writer.loop(block * per_block, min((block + 1) * per_block, steps), 1, find);
          return;
        }
        const Index step =
            block * per_block + indices.bind(writer.builder().thread_index(), kGpuThreads);
        writer.builder().branch(indices.below(step, steps), [&] { find(step); });
      });
}

// The members of the groups whose leaders are in `chosen`, end to end.
Source members_of(const Table& chosen, const Groups& groups, const Index& length) {
  const auto read = [=](const Entries& entries, const Place& place) {
    Builder& builder = entries.writer().builder();
    IndexEmitter& indices = entries.writer().indices();
    const Index number = place.column + indices.lane(place.lanes);
    const Value offset = builder.splat(
        indices.emit(chosen.offset(place.row, floor_div(number, groups.size))), place.lanes);
    const Entry leader =
        entries.load(entries.buffers_of(chosen.tensors), offset, place.lanes, place.mask);
    const Value first = builder.element(ElementOp::bit_and,
                                        {builder.cast(entries.position(leader), indices.dtype()),
                                         indices.emit(-1 - (groups.size - 1) * groups.spacing)});
    const Value column =
        builder.add(first, indices.emit(floor_mod(number, groups.size) * groups.spacing));
    Place member = place;
    member.mask = builder.both(place.mask, builder.less(column, indices.emit(length)));
    return read_key(entries, member, indices.bind(column, length));
  };
  return {read, chosen.tensors};
}

}  // namespace

Task narrowed(ProgramBuilder& program, const Body& body, const EntryFormat& format, Task task) {
  Assumptions& assumptions = program.assumptions();
  if (task.kept == task.length || !assumptions.at_most(-task.length, -kShortestRow) ||
      !assumptions.at_most(kLeastRatio * task.kept - task.length, 0)) {
    return task;
  }
  const Groups groups = choose_groups(program, task);
  const Table leaders = Table::add(program, format, groups.per_row(), task.rows * groups.per_row());
  const Table chosen = Table::add(program, format, task.kept, task.rows * task.kept);
  find_leaders({program, body, "sort_leaders", leaders.tensors}, format, task, groups,
               leaders.sink());
  merge_sort(program, body, format,
             {task.rows, leaders.length, task.kept, leaders.source(), chosen.sink()});
  task.source = members_of(chosen, groups, task.length);
  task.length = task.kept * groups.size;
  return task;
}

}  // namespace kiln::codegen::sort
