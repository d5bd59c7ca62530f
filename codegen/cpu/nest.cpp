#include "codegen/cpu/nest.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/schedule/reducer.hpp"

namespace kiln::codegen::cpu {
namespace {

using ir::Index;

// A block has about this many instructions, counted for each lane. That takes a few microseconds,
// which is what it costs to wake the other threads.
constexpr std::int64_t kBlockCost = std::int64_t{1} << 18;
// What memory adds to the cost of a point.
constexpr int kPointCost = 8;

// The most vectors in a segment.
constexpr int kMapSegment = 128;
constexpr int kColumnSegment = 64;
// Across rows, each column of a segment is a stream that the prefetcher has to follow.
constexpr int kColumnsSideBySide = 8;
// The roundings within many segments average out, and those within a few don't, so there are fewer.
constexpr int kFewColumns = 64;
constexpr int kStreamedRowSegment = 128;
constexpr int kRevisitedRowSegment = 16;
// A row segment's running totals should stay in the first-level cache.
constexpr int kTotalsBytes = 16 * 1024;

// Rows are split when there are few segments of them, so as to make about this many blocks. None of
// it depends on the number of threads, so neither does a result.
constexpr int kSplitBlocks = 64;
// Splitting makes a later pass read from memory what it would have found in the cache.
constexpr int kFewRevisitedSegments = 4;
constexpr int kFewestColumnsOfAPiece = 128;

constexpr int kShortestVectorAxis = 8;

constexpr std::int64_t kLargestCachedOutput = std::int64_t{4} << 20;
constexpr int kLineBytes = 64;
constexpr int kNarrowestBypass = 16;
constexpr int kLongRunBytes = 16 * 1024;

std::int64_t points_per_block(const Body& body) {
  return std::max<std::int64_t>(kBlockCost / (body.cost() + kPointCost), 1);
}

class NestChooser {
 public:
  NestChooser(ProgramBuilder& program, Body& body)
      : program_(program),
        body_(body),
        lanes_(vector_lanes(program.target(), body)),
        length_(size_of(body.columns)),
        revisits_rows_(body.stages() > 1 ||
                       std::ranges::any_of(body.stores, [](const Store& store) {
                         return !store.per_row && store.stage > 0;
                       })) {}

  Nest choose() && {
    nest_.is_compact = (size_of(body_.rows) * length_).range().max <= kLargestCompactSize;
    if (body_.columns.empty()) {
      nest_.rows = Segments(body_.rows, lanes_, kMapSegment);
    } else if (body_.kind == ir::Group::Kind::update) {
      // Lanes must be in different rows, or two could add to one place.
      const bool has_vectors =
          !body_.rows.empty() && is_contiguous_along(body_.stores[0].offset, body_.rows.back());
      has_vectors ? go_across_rows() : go_along_rows(1);
    } else {
      prefers_across_rows() ? go_across_rows() : go_along_rows(lanes_);
      choose_pieces();
    }
    return std::move(nest_);
  }

 private:
  bool prefers_across_rows() {
    // The widest load sets the order, or a store if nothing is loaded.
    const Access main = std::ranges::max(body_.streams(), {}, [](const Access& access) {
      return std::pair(access.step != kNoStep, access.bytes);
    });
    const bool is_contiguous = body_.kind == ir::Group::Kind::scan
                                   ? is_contiguous_along(main.offset, body_.columns.back())
                                   : move_contiguous_last(body_.columns, main.offset);
    if (body_.rows.empty()) {
      return false;
    }
    const std::int64_t extent = body_.columns.back().extent.range().max;
    const bool is_short = extent < kShortestVectorAxis;
    if (is_contiguous) {
      const bool is_window =
          body_.columns.size() > 1 || is_contiguous_along(main.offset, body_.rows.back());
      return is_short && is_window && body_.rows.back().extent.range().max > extent;
    }
    return move_contiguous_last(body_.rows, main.offset) || is_short;
  }

  void go_along_rows(int lanes) {
    nest_.rows = Segments(body_.rows, 1, 1);
    nest_.columns = Segments(body_.columns, lanes, kColumnSegment);
  }

  void go_across_rows() {
    int total_bytes = 1;
    for (int stage = 1; stage <= body_.stages(); ++stage) {
      for (const int step : body_.anchors(stage)) {
        total_bytes += static_cast<int>(partial_dtypes(body_, step, i64).size() * sizeof(double));
      }
    }
    const bool streams = !revisits_rows_ && body_.stages() > 0;
    const int room = std::max(kTotalsBytes / (lanes_ * std::max(total_bytes - 1, 1)), 1);
    nest_.rows = Segments(body_.rows, lanes_,
                          std::min(streams ? kStreamedRowSegment : kRevisitedRowSegment, room));
    nest_.columns = Segments(body_.columns, 1,
                             kColumnsSideBySide / (length_.range().max <= kFewColumns ? 2 : 1));
  }

  void choose_pieces() {
    const Index segments = nest_.rows.count();
    // A piece has a block's work, and far more columns than the one total that it leaves.
    const std::int64_t widest = nest_.rows.length() * nest_.rows.lanes();
    const std::int64_t shortest =
        std::max<std::int64_t>(points_per_block(body_) / widest, kFewestColumnsOfAPiece);
    Assumptions& assumptions = program_.assumptions();
    if (assumptions.at_most(length_, 2 * shortest) ||
        !assumptions.at_most(segments,
                             (revisits_rows_ ? kFewRevisitedSegments : kSplitBlocks / 2) - 1)) {
      return;
    }
    const Index wanted = floor_div(kSplitBlocks, max(segments, 1));
    const Index pieces = max(min(wanted, floor_div(length_, shortest)), 2);
    nest_.pieces = pieces.constant() ? pieces : program_.symbols().hide(pieces, {2, kSplitBlocks});
  }

  ProgramBuilder& program_;
  Body& body_;
  int lanes_;
  Index length_;
  bool revisits_rows_;  ///< Whether a row's elements are needed again once it has been gone along.
  Nest nest_;
};

}  // namespace

std::string Nest::describe() const {
  const bool is_along = columns.lanes() > 1;
  return fmt::format("{} lanes {} rows, in segments of {} x {}{}", lanes(),
                     is_along ? "along" : "across", rows.length() * rows.lanes(),
                     columns.length() * columns.lanes(),
                     is_split() ? "; each row split over blocks" : "");
}

Nest choose_nest(ProgramBuilder& program, Body& body) {
  return NestChooser(program, body).choose();
}

int vector_lanes(const Target& target, const Body& body) {
  // Small floats are worked on as f32, and a vector of offsets is as wide.
  int bytes = sizeof(float);
  for (const Access& access : body.streams()) {
    bytes = std::max(bytes, access.bytes);
  }
  return target.vector_bytes / bytes;
}

Index units_per_block(const Body& body, const Index& points) {
  return max(floor_div(points_per_block(body), max(points, 1)), 1);
}

void bypass_caches_if_large(KernelWriter& writer, const Store& store, const Segments& written) {
  const Body& body = writer.body();
  const auto bytes_of = [&](const Store& any) {
    return dtype_bytes(writer.program().tensor(any.tensor).dtype);
  };
  const int vector_bytes = written.lanes() * bytes_of(store);
  if (store.per_row || body.reads(store.tensor) || vector_bytes < kNarrowestBypass) {
    return;
  }
  Index margin = -kLargestCachedOutput - 1;
  for (const Store& any : body.stores) {
    margin = margin + (any.per_row ? 0 : size_of(joined(body.rows, body.columns)) * bytes_of(any));
  }
  // A line that is written partly past the caches and partly through them is slow, so such lines
  // must be rare.
  if (vector_bytes < kLineBytes) {
    const Index run = written.extent() * bytes_of(store);
    margin = min(margin, max(run - kLongRunBytes, -floor_mod(run, kLineBytes)));
  }
  if (margin.range().max >= 0) {
    writer.bypass_caches(store.tensor, margin);
  }
}

}  // namespace kiln::codegen::cpu
