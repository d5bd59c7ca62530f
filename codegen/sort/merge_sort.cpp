// Rows that fit in a tile take one launch. Longer ones are sorted a tile at a time, and then each
// launch merges the runs in pairs, between the two halves of a table. No run is longer than `kept`.
//
// The variant for any size holds all of these launches, and gives no blocks to those that a call
// does not need.
#include "codegen/sort/merge_sort.hpp"

#include <fmt/core.h>

namespace kiln::codegen::sort {
namespace {

using ir::Index;

class MergeSort {
 public:
  MergeSort(ProgramBuilder& program, const Body& body, const EntryFormat& format, const Task& task)
      : program_(program),
        body_(body),
        format_(format),
        task_(task),
        sorter_(
            (program.target().is_gpu() ? gpu_sorter : cpu_sorter)(program, format, task.length)),
        tile_(sorter_->tile()) {}

  void emit() {
    const Index is_long = is_longer_than(tile_);
    if (is_long != 1) {
      sort_pieces(task_, {task_.length, 1}, 1 - is_long);
    }
    if (is_long == 0) {
      return;
    }
    const Index half = task_.rows * task_.length;
    const Table table =
        Table::add(program_, format_, task_.length, half * (is_long + is_longer_than(2 * tile_)));
    const auto half_after = [&](const Index& passes) {
      return Table{table.tensors, table.length, hidden(floor_mod(passes, 2) * half, 0)};
    };
    Task tiles = task_;
    tiles.sink = table.sink();
    sort_pieces(tiles, {tile_, ceil_div(task_.length, tile_)}, is_long);

    Index passes = 0;
    Index width = tile_;
    for (std::int64_t pass = 0; (tile_ << pass) < kLongestRow; ++pass) {
      const Index needed = is_longer_than(2 * tile_ << pass);
      if (needed == 0) {
        break;
      }
      const Table from = half_after(pass);
      merge(from, pass, tile_ << pass, half_after(pass + 1).sink(), needed);
      passes = passes + needed;
      width = width + needed * (tile_ << pass);
    }
    merge(half_after(passes), passes, width, task_.sink, is_long);
  }

 private:
  // 0 or 1, or in the variant for any size a formula for that.
  Index is_longer_than(std::int64_t limit) {
    if (program_.assumptions().at_most(task_.length, limit)) {
      return 0;
    }
    const bool is_known = program_.assumptions().at_most(-task_.length, -limit - 1);
    return is_known ? 1 : exceeds(task_.length, limit);
  }

  // What differs between passes is hidden, so that they share a binary.
  Index hidden(const Index& value, std::int64_t least) {
    return program_.symbols().hide(value, {.min = least});
  }

  KernelWriter writer_for(std::string_view name, Planes temporaries, const Sink& sink) {
    temporaries.insert(temporaries.end(), sink.temporaries.begin(), sink.temporaries.end());
    return {program_, body_, name, temporaries};
  }

  void sort_pieces(const Task& task, const Pieces& pieces, const Index& needed) {
    KernelWriter writer = writer_for("sort", task.source.temporaries, task.sink);
    const Index blocks = ceil_div(task.rows * pieces.per_row, sorter_->pieces_per_block(pieces));
    const std::string schedule =
        fmt::format("merge sort of {} entries of {} bytes at a time",
                    program_.symbols().revealed(pieces.size).to_string(), format_.bytes());
    writer.launch(blocks * needed, sorter_->threads(), schedule, [&](const Index& block) {
      sorter_->sort_pieces({writer, format_}, task, pieces, block);
    });
  }

  // Merges runs of `run_width`, which `passes` have made of tiles.
  void merge(const Table& from, const Index& passes, const Index& run_width, const Sink& sink,
             const Index& needed) {
    const auto chunks_in = [&](const Index& size) {
      return ceil_div(min(size, task_.kept), tile_);
    };
    const Index width = hidden(run_width, 1);
    const Index length_bits = hidden(passes + bits_of(tile_), 1);
    const Index per_pair = hidden(max(chunks_in(2 * width), 1), 1);
    const Index per_row = hidden(floor_div(task_.length, 2 * width) * chunks_in(2 * width) +
                                     chunks_in(floor_mod(task_.length, 2 * width)),
                                 0);
    KernelWriter writer = writer_for("sort_merge", from.tensors, sink);
    const auto merge_chunk = [&](const Index& block) {
      const Entries entries(writer, format_);
      const Index row = floor_div(block, per_row);
      const Index chunk = floor_mod(block, per_row);
      const Index begin = floor_div(chunk, per_pair) * width * 2;
      const Index first = floor_mod(chunk, per_pair) * tile_;
      RunPair runs = neighbours(entries.buffers_of(from.tensors), from.offset(row, begin), width,
                                task_.length - begin, task_.kept);
      runs.length_bits = length_bits;
      const Index count = min(min(runs.a.length + runs.b.length, task_.kept) - first, tile_);
      sorter_->merge_chunk(entries, {runs, first, count, sink, {row, begin + first}});
    };
    writer.launch(task_.rows * per_row * hidden(needed, 0), sorter_->threads(),
                  fmt::format("merges sorted runs in pairs, {} entries a block", tile_),
                  merge_chunk);
  }

  ProgramBuilder& program_;
  const Body& body_;
  const EntryFormat& format_;
  const Task& task_;
  std::unique_ptr<Sorter> sorter_;
  std::int64_t tile_;
};

}  // namespace

void merge_sort(ProgramBuilder& program, const Body& body, const EntryFormat& format,
                const Task& task) {
  MergeSort(program, body, format, task).emit();
}

}  // namespace kiln::codegen::sort
