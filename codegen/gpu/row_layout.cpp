#include "codegen/gpu/row_layout.hpp"

#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/gpu/schedule.hpp"
#include "codegen/schedule/reducer.hpp"
#include "codegen/schedule/walk.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::Axes;
using ir::Index;

// Registers that a thread fills with loads before it computes: as a rule, and at most.
constexpr int kUsualLoadRegisters = 16;
constexpr int kMostLoadRegisters = 32;
// For a very long row. Fewer threads leave more of a processor's registers for data, so it still
// holds two blocks, of which one loads while the other stores.
constexpr int kDeepLoadRegisters = 100;
constexpr int kMaxSlots = 8;
constexpr int kMaxUnrolledCost = 1024;

constexpr int kSubWaveBlockThreads = 128;
constexpr int kUsualMaxThreads = 512;
constexpr int kMaxThreads = 1024;
constexpr int kClusterBlockThreads = 256;
// A team is at least this wide if its row is, so that each of its loads takes a whole cache line.
constexpr int kCoalescedTeam = 8;
constexpr int kShortestRaggedRow = 128;
// With no more vectors in a row than this, a thread takes one from each of several rows.
constexpr int kFewVectors = 4;
constexpr int kMostGuessedLanes = 4;
constexpr int kMostNamedSlots = 4;

constexpr int kWideColumnTile = 32;
constexpr int kWideColumnVectors = 512;
constexpr int kLongestSerialColumn = 32;
// With fewer rows, or stores a processor, spread lanes leave too much of the card idle.
constexpr int kFewestRowsToSpread = 2048;
constexpr int kFewestStoresToSpread = 1 << 17;
// Loads alone need more. Sums gain above this, and below it sums and argmax lose.
constexpr int kFewestLoadsToSpread = 1 << 19;

// Rows are split when there are fewer blocks than this a processor, into at most the second number.
// No more run at once, and a few left over would run afterwards on a nearly idle card.
constexpr int kFewBlocks = 4;
constexpr int kSplitBlocks = 8;
constexpr int kFewestChunksToSplit = 4;

int power_of_two_above(std::int64_t value) {
  return static_cast<int>(
      std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1))));
}

class LayoutChooser {
 public:
  LayoutChooser(ProgramBuilder& program, Body& body)
      : program_(program),
        assumptions_(program.assumptions()),
        target_(program.target()),
        body_(body),
        streams_(body.streams()),
        length_(size_of(body.columns)),
        is_scan_(body.kind == ir::Group::Kind::scan),
        revisits_rows_(!is_scan_ && (body.stages() > 1 ||
                                     std::ranges::any_of(body.stores, [](const Store& store) {
                                       return !store.per_row && store.stage > 0;
                                     }))) {}

  RowLayout choose() && {
    layout_.across_rows = runs_across_rows();
    if (layout_.across_rows) {
      choose_across_rows();
    } else {
      choose_along_rows();
    }
    if (!layout_.held) {
      choose_splits();
    }
    return std::move(layout_);
  }

 private:
  bool runs_across_rows() {
    // The widest load sets the order, or a store if nothing is loaded.
    const Access main = std::ranges::max(streams_, {}, [](const Access& access) {
      return std::pair(access.step != kNoStep, access.bytes);
    });
    const bool along_columns = is_scan_ ? is_contiguous_along(main.offset, body_.columns.back())
                                        : move_contiguous_last(body_.columns, main.offset);
    if (body_.rows.empty()) {
      return false;
    }
    // A pooling window, or a few scattered elements, are not worth a team.
    const std::int64_t most = length_.range().max;
    const bool is_tiny = body_.columns.size() > 1
                             ? most <= kLongestSerialColumn
                             : !along_columns && most <= kVectorAlignment / main.bytes;
    if (is_tiny && std::ranges::all_of(body_.stores, &Store::per_row)) {
      Axes turned = body_.rows;
      move_contiguous_last(turned, main.offset);
      if (turned.back().extent.range().max >= kShortestTiledAxis) {
        body_.rows = std::move(turned);
      }
      return true;
    }
    return !along_columns && move_contiguous_last(body_.rows, main.offset);
  }

  int slots_for(int registers) const {
    int bytes = 0;
    for (const Access& access : streams_) {
      bytes += access.step == kNoStep ? 0 : std::max(access.bytes * layout_.lanes, 4);
    }
    const int affordable = std::max(kMaxUnrolledCost / body_.cost(), 1);
    const int slots =
        std::clamp(registers * 4 / std::max(bytes, 4), 1, std::min(kMaxSlots, affordable));
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(slots)));
  }

  // A constant for a fixed shape. For a named dimension, a parameter: one binary serves them all.
  Index launch_value(const Index& value, std::int64_t most, const Index& chosen_for) {
    return chosen_for.constant() ? value : program_.symbols().hide(value, {1, most});
  }

  void choose_lanes_along_rows() {
    const int lanes = vector_lanes(body_);
    const bool is_even = assumptions_.divisible(body_.columns.back().extent, lanes);
    // Stores gain more from alignment than loads, and come first among the streams.
    const auto lead = std::ranges::find_if(streams_, [&](const Access& access) {
      return stride_of(access.offset, body_.columns.back().variable) == Index(1) &&
             program_.tensor(access.tensor).aligned;
    });
    Index start;
    if (lead != streams_.end() && body_.columns.size() == 1) {
      start = lead->offset - body_.columns[0].variable;
      start = is_in_terms_of_rows(start) && !assumptions_.divisible(start, lanes) ? start : 0;
    }
    if (is_even && start == 0) {
      layout_.lanes = lanes;
    } else if (body_.columns.size() > 1 || assumptions_.at_most(length_, kShortestRaggedRow - 1)) {
      layout_.lanes = lanes_dividing(body_.columns.back().extent, lanes);
    } else {
      layout_.lanes = lanes;
      layout_.ragged = true;
      layout_.row_start = start;
    }
  }

  // For a named extent each answer is a binary, so only those that gain the most are tried.
  int lanes_dividing(const Index& extent, int most) {
    const auto known = static_cast<int>(known_power_of_two(extent, most));
    for (int lanes = std::min(most, kMostGuessedLanes); lanes > known; lanes /= 2) {
      if (!assumptions_.at_most(extent, kMostGuessedLanes * kFewVectors) &&
          assumptions_.divisible(extent, lanes)) {
        return lanes;
      }
    }
    return known;
  }

  bool is_in_terms_of_rows(const Index& index) const {
    return substitute(index, variables_of(body_.rows), ir::Indices(body_.rows.size())).is_uniform();
  }

  void choose_along_rows() {
    choose_lanes_along_rows();
    const Index vectors = floor_div(length_, layout_.lanes);
    const int usual = slots_for(kUsualLoadRegisters);
    const int most = slots_for(kMostLoadRegisters);
    const auto fits = [&](int threads, int slots) {
      return assumptions_.at_most(vectors, std::int64_t{threads} * slots);
    };
    const bool is_fixed = vectors.constant().has_value();
    const int in_sub_wave = is_fixed ? usual : std::min(usual, kMostNamedSlots);
    if (fits(target_.wave, in_sub_wave)) {
      hold_in_sub_wave(vectors, in_sub_wave, usual);
    } else if (is_scan_) {
      const int threads = fits(kBlockThreads / 2, usual)   ? kBlockThreads / 4
                          : fits(2 * kBlockThreads, usual) ? kBlockThreads
                                                           : kUsualMaxThreads;
      loop_in_block(threads, usual);
    } else if (fits(is_fixed ? kUsualMaxThreads : kMaxThreads, usual)) {
      hold_in_blocks(vectors, usual, 1, kMaxThreads);
    } else if (revisits_rows_ && is_fixed && fits(kUsualMaxThreads, most)) {
      hold_in_blocks(vectors, most, 1, kUsualMaxThreads);
    } else if (revisits_rows_ && target_.max_cluster > 1 &&
               fits(target_.max_cluster * kMaxThreads, most) &&
               assumptions_.at_most(size_of(body_.rows),
                                    std::numeric_limits<int>::max() / target_.max_cluster)) {
      hold_in_cluster(vectors, most);
    } else {
      loop_in_block(kBlockThreads, usual);
    }
  }

  // A thread takes at most `slots` vectors of one row, and `vectors_each` in all.
  void hold_in_sub_wave(const Index& vectors, int slots, int vectors_each) {
    const bool fixed = vectors.constant().has_value();
    const bool are_few = !layout_.ragged && assumptions_.at_most(vectors, kFewVectors);
    // A kernel for a named width has all its slots whatever the width, so it does best to fill
    // them.
    const int narrowest_with_slots = fixed || are_few ? kCoalescedTeam : 2;
    const int narrowest = layout_.ragged ? 2 * layout_.lanes : 1;
    const int widest = are_few ? kFewVectors : target_.wave;
    // An idle slot costs a ragged row that is revisited so much that each count is worth a binary.
    const bool counts_slots = fixed || (layout_.ragged && revisits_rows_);
    Index team = narrowest;
    for (int size = narrowest; size < widest; size *= 2) {
      const int room = size * (size < narrowest_with_slots ? 1 : slots);
      team = team + (counts_slots ? Index(assumptions_.at_most(vectors, room) ? 0 : 1)
                                  : min(max(vectors - room, 0), 1)) *
                        size;
    }
    int needed = slots;
    while (counts_slots && needed > (fixed ? 1 : 2) &&
           assumptions_.at_most(vectors, team.offset() * (needed - 1))) {
      --needed;
    }
    layout_.held = true;
    // Blocks start only so fast, so with narrow vectors each needs more threads.
    layout_.threads =
        std::int64_t{kSubWaveBlockThreads} * (layout_.lanes < vector_lanes(body_) ? 2 : 1);
    layout_.team = launch_value(team, widest, vectors);
    layout_.slots = are_few ? 1 : needed;
    const bool has_many_rows =
        size_of(body_.rows).range().max > std::int64_t{target_.processors} * kMaxThreads;
    layout_.rows_per_team =
        has_many_rows && !is_scan_ ? std::max(vectors_each / layout_.slots, 1) : 1;
  }

  void hold_in_blocks(const Index& vectors, int slots, int cluster, int max_threads) {
    const Index waves = ceil_div(vectors, std::int64_t{slots} * cluster * target_.wave);
    layout_.held = true;
    layout_.slots = slots;
    layout_.cluster = cluster;
    layout_.threads = launch_value(waves, max_threads / target_.wave, vectors) * target_.wave;
    layout_.team = layout_.threads;
  }

  void hold_in_cluster(const Index& vectors, int slots) {
    int blocks = target_.max_cluster;
    const bool is_usual =
        assumptions_.at_most(vectors, std::int64_t{blocks} * kUsualMaxThreads * slots);
    if (const std::optional<std::int64_t> fixed = vectors.constant()) {
      const std::int64_t in_one_block = kiln::ceil_div(*fixed, kClusterBlockThreads);
      blocks = std::min(power_of_two_above(kiln::ceil_div(in_one_block, slots)), blocks);
      const auto deep = static_cast<int>(kiln::ceil_div(in_one_block, blocks));
      if (!is_usual && deep * kMostLoadRegisters <= slots * kDeepLoadRegisters) {
        slots = deep;
        layout_.min_blocks = 2;
      }
    }
    hold_in_blocks(vectors, slots, blocks, is_usual ? kUsualMaxThreads : kMaxThreads);
  }

  void loop_in_block(int threads, int slots) {
    layout_.slots = slots;
    layout_.threads = threads;
    layout_.team = threads;
  }

  // Every lane is a reduction of its own, with room of its own in shared memory.
  int lanes_across_rows() {
    int partial_bytes = 0;
    for (int stage = 1; stage <= body_.stages(); ++stage) {
      for (const int step : body_.anchors(stage)) {
        for (const DType dtype : partial_dtypes(body_, step, i64)) {
          partial_bytes += dtype_bytes(dtype);
        }
      }
    }
    // Groups that were merged for a reduction's sake may, in the end, read it from memory.
    const unsigned room = target_.shared_bytes / (kBlockThreads * std::max(partial_bytes, 1));
    const int lanes =
        std::min({vector_lanes(body_), static_cast<int>(std::bit_floor(room)), kMaxSlots});
    const Index& extent = body_.rows.back().extent;
    if (assumptions_.divisible(extent, lanes)) {
      return lanes;
    }
    const auto known = static_cast<int>(known_power_of_two(extent, lanes));
    const int spread = known == 1 ? spread_lanes(lanes) : 1;
    layout_.spread = spread > 1;
    return std::max(known, spread);
  }

  // Tiles that start between sectors each fetch, or write in part, those that they share, so wider
  // ones move less. Where nothing is stored, that helps only with 4-byte elements: narrower ones
  // are bound by their instructions, and wider ones make a wide tile already.
  int spread_lanes(int most) {
    const bool stores = is_scan_ || revisits_rows_;
    const bool has_words = std::ranges::max(streams_, {}, &Access::bytes).bytes == 4;
    const int lanes = std::min(stores ? 4 : (has_words ? 2 : 1), most);
    const int fewest = stores ? kFewestStoresToSpread : kFewestLoadsToSpread;
    const Index rows = size_of(body_.rows);
    const auto at_least = [&](const Index& value, int least) {
      return assumptions_.at_most(-value, -least);
    };
    const bool gains = lanes > 1 && at_least(rows * length_, target_.processors * fewest) &&
                       at_least(rows, kFewestRowsToSpread) &&
                       at_least(length_, kLongestSerialColumn + 1);
    return gains ? lanes : 1;
  }

  void choose_across_rows() {
    layout_.lanes = lanes_across_rows();
    layout_.slots = slots_for(revisits_rows_ ? kMostLoadRegisters : kUsualLoadRegisters);
    layout_.threads = kBlockThreads;
    const std::int64_t vectors = floor_div(size_of(body_.rows), layout_.lanes).range().max;
    const std::optional<std::int64_t> fixed = length_.constant();
    const bool is_serial = revisits_rows_ ? fixed && *fixed <= layout_.slots
                                          : assumptions_.at_most(length_, kLongestSerialColumn);
    if (is_serial) {
      layout_.stride = kBlockThreads;
    } else if (vectors >= kWideColumnVectors || layout_.lanes == 1) {
      layout_.stride = std::min(kWideColumnTile,
                                power_of_two_above(std::min<std::int64_t>(vectors, kBlockThreads)));
    } else {
      layout_.stride = std::min(kCoalescedTeam, power_of_two_above(vectors));
    }
    const int team = kBlockThreads / layout_.stride;
    layout_.team = team;
    const int most = is_serial && body_.cost() * kLongestSerialColumn <= kMaxUnrolledCost
                         ? kLongestSerialColumn
                         : layout_.slots;
    if (fixed && *fixed <= std::int64_t{team} * most) {
      layout_.held = true;
      layout_.slots = static_cast<int>(std::max<std::int64_t>(kiln::ceil_div(*fixed, team), 1));
    }
  }

  void choose_splits() {
    const Index tiles = row_tiles(assumptions_, body_, layout_);
    const Index chunks = row_chunks(assumptions_, body_, layout_);
    // A split scan reads its input twice, so it has to be much shorter of blocks.
    const int few = is_scan_ ? target_.processors / 2 : target_.processors * kFewBlocks;
    if (layout_.team != 1 && !assumptions_.at_most(chunks, kFewestChunksToSplit - 1) &&
        assumptions_.at_most(tiles, few)) {
      const int most_blocks = target_.processors * kSplitBlocks;
      const Index most_splits = max(floor_div(most_blocks, max(tiles, 1)), 2);
      // Each block takes a whole number of chunks, and the same number where that can be.
      const Index chunks_each = ceil_div(chunks, most_splits);
      const Index splits = max(ceil_div(chunks, max(chunks_each, 1)), 2);
      layout_.splits = launch_value(splits, most_blocks, splits);
    }
  }

  ProgramBuilder& program_;
  Assumptions& assumptions_;
  const Target& target_;
  Body& body_;
  std::vector<Access> streams_;
  Index length_;
  bool is_scan_;
  bool revisits_rows_;  ///< Whether a row's elements are needed again after a reduction.
  RowLayout layout_;
};

}  // namespace

Index RowLayout::teams_per_block() const {
  return floor_div(threads, team);
}

std::string RowLayout::describe() const {
  return fmt::format(
      "{}; a thread takes {} x {} lanes{}; {}", across_rows ? "across rows" : "along rows",
      slots * rows_per_team, lanes,
      ragged ? " and the ragged ends" : (spread ? ", spread out" : ""),
      held ? (cluster > 1 ? fmt::format("held in the registers of a cluster of {}", cluster)
                          : "held in registers")
           : (is_split() ? "each row split over blocks" : "in a loop"));
}

RowLayout choose_row_layout(ProgramBuilder& program, Body& body) {
  return LayoutChooser(program, body).choose();
}

Index row_tiles(Assumptions& assumptions, const Body& body, const RowLayout& layout) {
  if (layout.spread) {
    return ceil_div(size_of(body.rows), std::int64_t{layout.stride} * layout.lanes);
  }
  const Walk rows(assumptions, body.rows, layout.across_rows ? layout.lanes : 1);
  return ceil_div(rows.whole_vectors(), layout.teams_per_block() * layout.rows_per_team);
}

Index row_chunks(Assumptions& assumptions, const Body& body, const RowLayout& layout) {
  const Walk columns(assumptions, body.columns, layout.across_rows ? 1 : layout.lanes);
  return ceil_div(columns.whole_vectors(), layout.team * layout.slots);
}

}  // namespace kiln::codegen::gpu
