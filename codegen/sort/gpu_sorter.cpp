// A block's merge sort. Each thread sorts a few entries in registers; then, round by round, finds
// by bisection which entries of two runs in shared memory are its own, and merges those. Nothing
// depends on the width of a wave.
#include <algorithm>
#include <bit>

#include "codegen/schedule/reducer.hpp"
#include "codegen/sort/sorter.hpp"

namespace kiln::codegen::sort {
namespace {

using ir::ElementOp;
using ir::Index;

// Odd, so that the threads' entries start in different banks of shared memory.
constexpr int kEntriesPerThread = 9;
constexpr int kLongestRowOfOneThread = 17;
constexpr int kUsualThreads = 256;
constexpr int kMaxThreads = 512;
constexpr int kGpuTileBytes = 40 * 1024;

// Batcher's odd-even merge sort, for any number of entries.
void sort_in_registers(const Entries& entries, std::vector<Entry>& held) {
  const int count = static_cast<int>(held.size());
  for (int run = 1; run < count; run *= 2) {
    for (int distance = run; distance >= 1; distance /= 2) {
      for (int low = distance % run; low + distance < count; ++low) {
        const int high = low + distance;
        if ((low - distance % run) / distance % 2 == 0 && low / (2 * run) == high / (2 * run)) {
          std::tie(held[low], held[high]) = entries.ordered(held[low], held[high]);
        }
      }
    }
  }
}

// The `count` merged entries from number `first` on; past the runs' ends, padding.
std::vector<Entry> merge_in_registers(const Entries& entries, const RunPair& runs,
                                      const Index& first, int count) {
  Builder& builder = entries.writer().builder();
  IndexEmitter& indices = entries.writer().indices();
  const auto head = [&](Value at, Value end) {
    return entries.load(runs.buffers, at, 1, builder.less(at, end));
  };
  const Value split = split_of(entries, runs, first);
  const Value end_a = indices.emit(runs.a.begin + runs.a.length);
  const Value end_b = indices.emit(runs.b.begin + runs.b.length);
  Value at_a = builder.add(indices.emit(runs.a.begin), split);
  Value at_b = builder.subtract(indices.emit(runs.b.begin + first), split);
  Entry a = head(at_a, end_a);
  Entry b = head(at_b, end_b);
  std::vector<Entry> merged;
  while (std::ssize(merged) < count) {
    const Value takes_a = entries.less(a, b);
    merged.push_back(entries.where(takes_a, a, b));
    const Value at = builder.with_integer(ElementOp::add, builder.where(takes_a, at_a, at_b), 1);
    const Entry next = head(at, builder.where(takes_a, end_a, end_b));
    at_a = builder.where(takes_a, at, at_a);
    at_b = builder.where(takes_a, at_b, at);
    a = entries.where(takes_a, next, a);
    b = entries.where(takes_a, b, next);
  }
  return merged;
}

class GpuSorter final : public Sorter {
 public:
  GpuSorter(ProgramBuilder& program, const EntryFormat& format, const Index& length) {
    if (length.range().max <= kLongestRowOfOneThread) {
      each_ = static_cast<int>(length.range().max) | 1;
    }
    const auto fitting = static_cast<unsigned>(kGpuTileBytes / (each_ * format.bytes()));
    threads_ = std::min(static_cast<int>(std::bit_floor(fitting)), kMaxThreads);
    if (threads_ > kUsualThreads &&
        program.assumptions().at_most(length, std::int64_t{kUsualThreads} * each_)) {
      threads_ = kUsualThreads;
    }
  }

  int tile() const override { return threads_ * each_; }
  int threads() const override { return threads_; }

  Index pieces_per_block(const Pieces& pieces) const override {
    return max(floor_div(threads_, team_of(pieces)), 1);
  }

  void sort_pieces(const Entries& entries, const Task& task, const Pieces& pieces,
                   const Index& block) const override {
    KernelWriter& writer = entries.writer();
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const Planes shared = entries.shared_buffers(tile());
    const Index thread = indices.bind(builder.thread_index(), threads_);
    const Index team = team_of(pieces);
    const Index count = pieces_per_block(pieces);
    const auto place_of = [&](const Index& piece, const Index& column) {
      const Index number = block * count + piece;
      Place place = pieces.start_of(number);
      place.column = place.column + column;
      place.mask = builder.both(indices.below(number, task.rows * pieces.per_row),
                                indices.below(place.column, task.length));
      return place;
    };

    // Entries carry their positions, so each thread may start with whichever coalesce best.
    const Share own = share_of(thread, count, team, task.source.across_rows);
    builder.branch(indices.below(thread, count * team), [&] {
      std::vector<Entry> held;
      held.reserve(each_);
      for (int number = 0; number < each_; ++number) {
        held.push_back(task.source.read(entries, place_of(own.piece, own.part + number * team)));
      }
      sort_in_registers(entries, held);
      store_all(entries, shared, (own.piece * team + own.part) * each_, held);
    });
    builder.barrier();
    merge_rounds(entries, shared, thread, pieces, task.kept);

    const Index kept = min(task.kept, pieces.size);
    writer.loop(thread, count * kept, threads_, [&](const Index& number) {
      const auto [piece, column] = share_of(number, count, kept, task.sink.across_rows);
      task.sink.write(entries, place_of(piece, column),
                      entries.load(shared, indices.emit(piece * team * each_ + column)));
    });
  }

  void merge_chunk(const Entries& entries, const Chunk& chunk) const override {
    KernelWriter& writer = entries.writer();
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const Index thread = indices.bind(builder.thread_index(), threads_);
    const RunPair runs = stage(entries, chunk, thread);
    merge_in_place(entries, runs, thread * each_, thread * each_,
                   indices.below(thread * each_, chunk.count));
    writer.loop(thread, chunk.count, threads_, [&](const Index& number) {
      chunk.sink.write(entries, {chunk.destination.row, chunk.destination.column + number},
                       entries.load(runs.buffers, indices.emit(number)));
    });
  }

 private:
  // The threads that sort one piece.
  Index team_of(const Pieces& pieces) const { return max(ceil_div(pieces.size, each_), 1); }

  static void store_all(const Entries& entries, const Planes& shared, const Index& begin,
                        const std::vector<Entry>& held) {
    for (int number = 0; number < std::ssize(held); ++number) {
      entries.store(shared, entries.writer().indices().emit(begin + number), held[number]);
    }
  }

  // Each thread that `takes_part` leaves its entries, from number `first` on, at `destination`.
  void merge_in_place(const Entries& entries, const RunPair& runs, const Index& first,
                      const Index& destination, Value takes_part) const {
    Builder& builder = entries.writer().builder();
    std::vector<Accumulator> held;
    held.reserve(each_);
    for (int number = 0; number < each_; ++number) {
      held.emplace_back(builder, entries.padding());
    }
    builder.branch(takes_part, [&] {
      const std::vector<Entry> merged = merge_in_registers(entries, runs, first, each_);
      for (int number = 0; number < each_; ++number) {
        held[number].assign(merged[number]);
      }
    });
    builder.barrier();
    builder.branch(takes_part, [&] {
      std::vector<Entry> merged;
      std::ranges::transform(held, std::back_inserter(merged), &Accumulator::read);
      store_all(entries, runs.buffers, destination, merged);
    });
    builder.barrier();
  }

  void merge_rounds(const Entries& entries, const Planes& shared, const Index& thread,
                    const Pieces& pieces, const Index& kept) const {
    KernelWriter& writer = entries.writer();
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const Index team = team_of(pieces);
    if (team == 1) {
      return;
    }
    const Index member = floor_mod(thread, team);
    const Value has_piece = indices.below(thread, pieces_per_block(pieces) * team);
    writer.loop(0, rounds_for(writer.program(), team, threads_), 1, [&](const Index& round) {
      const Index per_run = as_index(
          writer, builder.element(ElementOp::shift_left, {indices.emit(1), indices.emit(round)}));
      const Index in_pair =
          as_index(writer, builder.element(ElementOp::bit_and,
                                           {indices.emit(member), indices.emit(2 * per_run - 1)}));
      RunPair runs = neighbours(shared, (thread - in_pair) * each_, per_run * each_,
                                (team - member + in_pair) * each_, kept);
      runs.length_bits = round + bits_of(each_);
      merge_in_place(entries, runs, in_pair * each_, thread * each_,
                     builder.both(has_piece, indices.below(in_pair * each_, kept)));
    });
  }

  // Copies to shared memory the parts of the runs that make up the chunk.
  RunPair stage(const Entries& entries, const Chunk& chunk, const Index& thread) const {
    KernelWriter& writer = entries.writer();
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const int splits = builder.shared_buffer(indices.dtype(), 2);
    builder.branch(indices.below(thread, 2), [&] {
      builder.store(splits, indices.emit(thread),
                    split_of(entries, chunk.runs, chunk.first + thread * chunk.count));
    });
    builder.barrier();
    const Index skipped = as_index(writer, builder.load(splits, indices.emit(Index(0))));
    const Index from_a = as_index(writer, builder.load(splits, indices.emit(1))) - skipped;
    const Value begin_a = indices.emit(chunk.runs.a.begin + skipped);
    const Value before_b = indices.emit(chunk.runs.b.begin + chunk.first - skipped - from_a);
    std::vector<Entry> held;
    held.reserve(each_);
    for (int number = 0; number < each_; ++number) {
      const Index slot = thread + std::int64_t{number} * threads_;
      const Value base = builder.where(indices.below(slot, from_a), begin_a, before_b);
      held.push_back(entries.load(chunk.runs.buffers, builder.add(base, indices.emit(slot)), 1,
                                  indices.below(slot, chunk.count)));
    }
    const Planes shared = entries.shared_buffers(tile());
    for (int number = 0; number < each_; ++number) {
      entries.store(shared, indices.emit(thread + std::int64_t{number} * threads_), held[number]);
    }
    builder.barrier();
    return {shared, {0, from_a}, {from_a, chunk.count - from_a}, bits_of(tile())};
  }

  int each_ = kEntriesPerThread;
  int threads_ = kUsualThreads;
};

}  // namespace

std::unique_ptr<Sorter> gpu_sorter(ProgramBuilder& program, const EntryFormat& format,
                                   const Index& length) {
  return std::make_unique<GpuSorter>(program, format, length);
}

}  // namespace kiln::codegen::sort
