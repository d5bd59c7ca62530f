#include "codegen/sort/sorter.hpp"

namespace kiln::codegen::sort {

using ir::ElementOp;
using ir::Index;

Share share_of(const Index& number, const Index& pieces, const Index& each, bool across_rows) {
  return across_rows ? Share{floor_mod(number, pieces), floor_div(number, pieces)}
                     : Share{floor_div(number, each), floor_mod(number, each)};
}

Index as_index(KernelWriter& writer, Value value) {
  return writer.indices().bind(value, 2 * kLongestRow);
}

Index exceeds(const Index& value, std::int64_t limit) {
  return min(max(value - limit, 0), 1);
}

Index rounds_for(ProgramBuilder& program, const Index& runs, int most) {
  Index rounds = 0;
  for (int merged = 1; merged < most; merged *= 2) {
    rounds = rounds + exceeds(runs, merged);
  }
  return rounds.constant() ? rounds : program.symbols().hide(rounds, {0, rounds.range().max});
}

RunPair neighbours(Planes buffers, const Index& begin, const Index& width, const Index& room,
                   const Index& kept) {
  const Index longest = min(width, kept);
  return {.buffers = std::move(buffers),
          .a = {begin, min(room, longest)},
          .b = {begin + width, min(max(room - width, 0), longest)}};
}

Value split_of(const Entries& entries, const RunPair& runs, const Index& count) {
  Builder& builder = entries.writer().builder();
  IndexEmitter& indices = entries.writer().indices();
  const Value most = indices.emit(min(count, runs.a.length));
  const Value before_a = indices.emit(runs.a.begin - 1);
  const Value within_b = indices.emit(runs.b.begin + count);
  const Value top_bit = indices.emit(runs.length_bits - 1);
  const Value split = builder.variable(indices.emit(max(count - runs.b.length, 0)));
  const Value one = indices.emit(1);
  builder.loop(indices.emit(Index(0)), indices.emit(runs.length_bits), one, [&](Value done) {
    const Value step =
        builder.element(ElementOp::shift_left, {one, builder.subtract(top_bit, done)});
    const Value known = builder.read(split);
    const Value guess = builder.add(known, step);
    const Value possible = builder.element(ElementOp::less_equal, {guess, most});
    const Entry last_of_a = entries.load(runs.buffers, builder.add(before_a, guess), 1, possible);
    const Entry next_of_b =
        entries.load(runs.buffers, builder.subtract(within_b, guess), 1, possible);
    builder.assign(split, builder.where(entries.less(last_of_a, next_of_b), guess, known));
  });
  return builder.read(split);
}

}  // namespace kiln::codegen::sort
