// The part of a sort that differs between a GPU and the CPU: what one block does.
#pragma once

#include <bit>
#include <memory>

#include "codegen/sort/rows.hpp"

namespace kiln::codegen::sort {

/// Sorts the first `kept` entries of each row from `source` into `sink`.
struct Task {
  ir::Index rows;
  ir::Index length;
  ir::Index kept;
  Source source;
  Sink sink;
};

/// A task's rows, cut into pieces that are sorted apart. A row's last piece may be short.
struct Pieces {
  ir::Index size;
  ir::Index per_row;

  Place start_of(const ir::Index& piece) const {
    return {floor_div(piece, per_row), floor_mod(piece, per_row) * size};
  }
};

/// Sorted entries, as offsets in their buffers.
struct Run {
  ir::Index begin;
  ir::Index length;
};

struct RunPair {
  Planes buffers;
  Run a;
  Run b;
  ir::Index length_bits;  ///< Enough for either length.
};

/// `count` entries of two merged runs, from number `first`, and where they go.
struct Chunk {
  RunPair runs;
  ir::Index first;
  ir::Index count;
  const Sink& sink;
  Place destination;
};

class Sorter {
 public:
  virtual ~Sorter() = default;

  /// The entries that a block sorts or merges.
  virtual int tile() const = 0;
  virtual int threads() const = 0;
  virtual ir::Index pieces_per_block(const Pieces& pieces) const = 0;

  virtual void sort_pieces(const Entries& entries, const Task& task, const Pieces& pieces,
                           const ir::Index& block) const = 0;
  virtual void merge_chunk(const Entries& entries, const Chunk& chunk) const = 0;
};

std::unique_ptr<Sorter> gpu_sorter(ProgramBuilder& program, const EntryFormat& format,
                                   const ir::Index& length);
std::unique_ptr<Sorter> cpu_sorter(ProgramBuilder& program, const EntryFormat& format,
                                   const ir::Index& length);

struct Share {
  ir::Index piece;
  ir::Index part;
};

/// Deals out the parts of `pieces` pieces, which have `each`, so that neighbouring numbers get
/// neighbours in memory.
Share share_of(const ir::Index& number, const ir::Index& pieces, const ir::Index& each,
               bool across_rows);

inline int bits_of(std::int64_t length) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(length)));
}

/// No row is longer: its entries would not fit in an address space.
inline constexpr std::int64_t kLongestRow = std::int64_t{1} << 43;

/// An index for `value`, a length or a position in a row.
ir::Index as_index(KernelWriter& writer, Value value);

/// 1 if `value` is over `limit`, and else 0.
ir::Index exceeds(const ir::Index& value, std::int64_t limit);

/// The rounds of merging in pairs that make one of `runs` runs, of which there are `most` at most.
ir::Index rounds_for(ProgramBuilder& program, const ir::Index& runs, int most);

/// Two neighbouring runs of `width` that start at `begin` and have `room` entries between them, or
/// more. Each is cut to `kept`.
RunPair neighbours(Planes buffers, const ir::Index& begin, const ir::Index& width,
                   const ir::Index& room, const ir::Index& kept);

/// How many of the first `count` merged entries come from run `a`, by bisection.
Value split_of(const Entries& entries, const RunPair& runs, const ir::Index& count);

}  // namespace kiln::codegen::sort
