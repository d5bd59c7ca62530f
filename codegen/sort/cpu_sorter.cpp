// One core's merge sort, a vector at a time: bitonic networks sort each vector and merge two, so no
// branch depends on the keys.
#include <algorithm>
#include <bit>
#include <numeric>

#include "codegen/schedule/reducer.hpp"
#include "codegen/sort/sorter.hpp"

namespace kiln::codegen::sort {
namespace {

using ir::ElementOp;
using ir::Index;

// A tile and its copy are on the stack, and stay in the second-level cache.
constexpr int kCpuTileBytes = 64 * 1024;
// Less work than this is not worth a task.
constexpr int kEntriesPerBlock = 2048;
constexpr int kMinLanes = 2;
constexpr int kMaxLanes = 16;

class CpuSorter final : public Sorter {
 public:
  CpuSorter(const Target& target, const EntryFormat& format, const Index& length) {
    const auto bytes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(format.bytes())));
    tile_ = kCpuTileBytes / bytes;
    // Two registers a vector hide the latency of each other's shuffles.
    lanes_ = std::clamp(2 * target.vector_bytes / bytes, kMinLanes, kMaxLanes);
    while (lanes_ > kMinLanes && length.range().max <= lanes_ / 2) {
      lanes_ /= 2;
    }
  }

  int tile() const override { return tile_; }
  int threads() const override { return 1; }

  Index pieces_per_block(const Pieces& pieces) const override {
    return max(floor_div(kEntriesPerBlock, max(pieces.size, 1)), 1);
  }

  void sort_pieces(const Entries& entries, const Task& task, const Pieces& pieces,
                   const Index& block) const override {
    const Planes halves = entries.shared_buffers(std::int64_t{2} * tile_);
    const Index count = pieces_per_block(pieces);
    entries.writer().loop(
        block * count, min((block + 1) * count, task.rows * pieces.per_row), 1,
        [&](const Index& piece) { sort_piece(entries, task, pieces, piece, halves); });
  }

  void merge_chunk(const Entries& entries, const Chunk& chunk) const override {
    KernelWriter& writer = entries.writer();
    const Index from_a = as_index(writer, split_of(entries, chunk.runs, chunk.first));
    const Index from_b = chunk.first - from_a;
    RunPair rest = chunk.runs;
    rest.a = {rest.a.begin + from_a, rest.a.length - from_a};
    rest.b = {rest.b.begin + from_b, rest.b.length - from_b};
    merge(entries, rest, chunk.count, [&](const Index& at, const Entry& entry) {
      chunk.sink.write(entries, vector_at(writer, chunk.destination, at, chunk.count), entry);
    });
  }

 private:
  // The vector `at` columns after `start`, masked from `end` columns after it.
  Place vector_at(KernelWriter& writer, const Place& start, const Index& at,
                  const Index& end) const {
    IndexEmitter& indices = writer.indices();
    return {start.row, start.column + at, lanes_, indices.below(at + indices.lane(lanes_), end)};
  }

  void sort_piece(const Entries& entries, const Task& task, const Pieces& pieces,
                  const Index& piece, const Planes& halves) const {
    KernelWriter& writer = entries.writer();
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const Place start = pieces.start_of(piece);
    const Index size = min(pieces.size, task.length - start.column);
    for_each_vector(writer, size, [&](const Index& at) {
      const Entry unsorted = task.source.read(entries, vector_at(writer, start, at, size));
      entries.store(halves, indices.emit(at), sorted(entries, unsorted));
    });

    const Index rounds =
        rounds_for(writer.program(), ceil_div(pieces.size, lanes_), tile_ / lanes_);
    const auto half_after = [&](const Index& done) { return floor_mod(done, 2) * tile_; };
    const auto merge_round = [&](const Index& round) {
      const Index width = as_index(
          writer,
          builder.element(ElementOp::shift_left, {indices.emit(lanes_), indices.emit(round)}));
      writer.loop(0, size, 2 * width, [&](const Index& begin) {
        const RunPair runs =
            neighbours(halves, half_after(round) + begin, width, size - begin, task.kept);
        merge(entries, runs, min(runs.a.length + runs.b.length, task.kept),
              [&](const Index& at, const Entry& entry) {
                entries.store(halves, indices.emit(half_after(round + 1) + begin + at), entry);
              });
      });
    };
    if (rounds != 0) {
      writer.loop(0, rounds, 1, merge_round);
    }

    const Index kept = min(size, task.kept);
    for_each_vector(writer, kept, [&](const Index& at) {
      task.sink.write(entries, vector_at(writer, start, at, kept),
                      entries.load(halves, indices.emit(half_after(rounds) + at), lanes_));
    });
  }

  void for_each_vector(KernelWriter& writer, const Index& count,
                       const std::function<void(const Index& at)>& visit) const {
    writer.loop(0, ceil_div(count, lanes_), 1,
                [&](const Index& vector) { visit(vector * lanes_); });
  }

  // Orders each lane with the one whose number differs in the bits of `flipped`.
  Entry exchanged(const Entries& entries, const Entry& entry, int flipped) const {
    std::vector<int> partners;
    std::vector<int> outcomes;
    for (int lane = 0; lane < lanes_; ++lane) {
      partners.push_back(lane ^ flipped);
      outcomes.push_back(lane < (lane ^ flipped) ? lane : lanes_ + lane);
    }
    const auto [earlier, later] = entries.ordered(entry, entries.pick({entry}, partners));
    return entries.pick({earlier, later}, outcomes);
  }

  // Sorts each `size` lanes, which are bitonic.
  Entry cleaned(const Entries& entries, Entry entry, int size) const {
    for (int distance = size / 2; distance >= 1; distance /= 2) {
      entry = exchanged(entries, entry, distance);
    }
    return entry;
  }

  Entry sorted(const Entries& entries, Entry entry) const {
    for (int size = 2; size <= lanes_; size *= 2) {
      entry = cleaned(entries, exchanged(entries, entry, size - 1), size / 2);
    }
    return entry;
  }

  // Gives the first `count` merged entries to `emit`. Each step takes a vector from the run whose
  // head comes first, merges it with those held over, and holds over the later half.
  void merge(const Entries& entries, const RunPair& runs, const Index& count,
             const std::function<void(const Index& at, const Entry&)>& emit) const {
    KernelWriter& writer = entries.writer();
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const auto load = [&](Value at, Value end, int lanes) {
      const Value inside =
          builder.less(indices.emit(indices.lane(lanes)), builder.subtract(end, at));
      return entries.load(runs.buffers, at, lanes, inside);
    };
    std::vector<int> backwards(lanes_);
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    const Value end_a = indices.emit(runs.a.begin + runs.a.length);
    const Value end_b = indices.emit(runs.b.begin + runs.b.length);
    const Accumulator held(builder, load(indices.emit(runs.a.begin), end_a, lanes_));
    const Accumulator cursors(builder,
                              {indices.emit(runs.a.begin + lanes_), indices.emit(runs.b.begin)});
    for_each_vector(writer, count, [&](const Index& done) {
      const Partial at = cursors.read();
      const Value takes_a = entries.less(load(at[0], end_a, 1), load(at[1], end_b, 1));
      const Value taken = builder.where(takes_a, at[0], at[1]);
      const Value after = builder.with_integer(ElementOp::add, taken, lanes_);
      cursors.assign({builder.where(takes_a, after, at[0]), builder.where(takes_a, at[1], after)});
      const Entry next = load(taken, builder.where(takes_a, end_a, end_b), lanes_);
      const auto [earlier, later] = entries.ordered(held.read(), entries.pick({next}, backwards));
      held.assign(cleaned(entries, later, lanes_));
      emit(done, cleaned(entries, earlier, lanes_));
    });
  }

  int tile_ = 0;
  int lanes_ = 0;
};

}  // namespace

std::unique_ptr<Sorter> cpu_sorter(ProgramBuilder& program, const EntryFormat& format,
                                   const Index& length) {
  return std::make_unique<CpuSorter>(program.target(), format, length);
}

}  // namespace kiln::codegen::sort
