// Elementwise kernels that read across the order in which they write. A block passes a tile of each
// such input through shared memory, so that both sides of it are coalesced.
#include <algorithm>
#include <bit>

#include "base/dtype.hpp"
#include "base/error.hpp"
#include "codegen/gpu/schedule.hpp"
#include "codegen/kernel/element.hpp"
#include "codegen/schedule/point.hpp"

namespace kiln::codegen::gpu {
namespace {

using ir::Index;
using ir::Indices;

constexpr int kTileSide = 64;
constexpr int kTileBytes = 16 * 1024;
constexpr int kMaxTileElements = 8192;
constexpr int kMaxStagedLoads = 4;
constexpr int kBankBytes = 4;
// Memory is written in sectors of this size, and part of one costs more than the whole.
constexpr int kSectorBytes = 32;
// A tile is skewed only if it is this many sectors long, and a row this many tiles.
constexpr int kFewestToSkew = 4;

// One of the tile's two axes, and how threads go along it.
struct Side {
  std::size_t axis = 0;
  int length = kTileSide;
  int lanes = 1;
};

class TransposeSchedule {
 public:
  TransposeSchedule(ProgramBuilder& program, const Body& body, std::size_t read_axis,
                    std::vector<Access> staged)
      : program_(program),
        body_(body),
        staged_(std::move(staged)),
        read_{read_axis},
        write_{body.rows.size() - 1} {
    int bytes = 0;
    for (const Access& access : staged_) {
      bytes += access.bytes;
    }
    const auto elements =
        static_cast<int>(std::bit_floor<unsigned>(std::min(kTileBytes / bytes, kMaxTileElements)));
    const std::int64_t read_extent = std::min<std::int64_t>(extent(read_).range().max, kTileSide);
    read_.length = static_cast<int>(std::bit_ceil<unsigned>(read_extent));
    write_.length = std::max(elements, kBlockThreads) / read_.length;
    read_.lanes =
        lanes_along(read_, kVectorAlignment / std::ranges::max(staged_, {}, &Access::bytes).bytes);
    write_.lanes = lanes_along(write_, vector_lanes(body));
    choose_skew();
  }

  void emit() {
    Indices tiles = extents_of(body_.rows);
    tiles[read_.axis] = ceil_div(extent(read_), read_.length);
    tiles[write_.axis] = ceil_div(extent(write_) + std::max(skew_ - 1, 0), write_.length);
    KernelWriter writer(program_, body_, "transpose");
    const std::string schedule = fmt::format(
        "{} x {} tiles through shared memory; reads {} lanes and writes {}{}", read_.length,
        write_.length, read_.lanes, write_.lanes, skew_ > 0 ? ", in whole sectors" : "");
    writer.launch(product(tiles), kBlockThreads, schedule, [&](const Index& block) {
      Indices corner = unflatten(block, tiles);
      for (const Side& side : {read_, write_}) {
        corner[side.axis] = corner[side.axis] * side.length;
      }
      corner[write_.axis] = corner[write_.axis] - skew_;
      emit_tile(writer, corner);
    });
  }

 private:
  // The points that a thread takes, and the place of each among what is staged.
  struct Visits {
    std::vector<Point> points;
    Indices along_read;
    Indices along_write;
  };

  const Index& extent(const Side& side) const { return body_.rows[side.axis].extent; }

  int lanes_along(const Side& side, int wanted) const {
    wanted = std::min({wanted, side.length, read_.length * write_.length / kBlockThreads});
    return program_.assumptions().divisible(extent(side), wanted)
               ? wanted
               : static_cast<int>(known_power_of_two(extent(side), wanted));
  }

  // Where the result's rows start between sectors, each row of a tile is moved back to the start of
  // one. The tile then stages a sector's worth more of its inputs.
  void choose_skew() {
    const Store& store = body_.stores[0];
    const Tensor& result = program_.tensor(store.tensor);
    const Index start = store.offset - body_.rows.back().variable;
    const int sector = kSectorBytes / dtype_bytes(result.dtype);
    const ir::Axes outer(body_.rows.begin(), body_.rows.end() - 1);
    Assumptions& assumptions = program_.assumptions();
    // A named row that is written without vectors shares one binary, however short it is.
    const bool at_any_length = !extent(write_).constant() && write_.lanes == 1;
    if (result.aligned && write_.length >= kFewestToSkew * sector &&
        substitute(start, variables_of(outer), Indices(outer.size())).is_uniform() &&
        (at_any_length ||
         !assumptions.at_most(extent(write_), std::int64_t{kFewestToSkew} * write_.length)) &&
        !assumptions.divisible(start, sector)) {
      skew_ = sector;
      row_start_ = start;
      write_.lanes = static_cast<int>(known_power_of_two(start, std::min(write_.lanes, sector)));
    }
  }

  // A row of the tile is an odd number of banks long, so that its columns spread over all of them.
  int pitch(const Access& access) const {
    return read_.length + std::max(kBankBytes / access.bytes, 1);
  }

  int staged_rows() const { return write_.length + skew_; }

  // `corner` is that of what is staged, which with a skew may lie before the tensor's start.
  void add_visit(KernelWriter& writer, const Indices& corner, const Side& fast,
                 const Index& along_read, const Index& along_write, Visits& visits) const {
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    Indices position = corner;
    position[read_.axis] = corner[read_.axis] + along_read;
    position[write_.axis] = corner[write_.axis] + along_write;
    Value mask = builder.both(indices.below(along_write, staged_rows()),
                              indices.below(-1, position[write_.axis]));
    for (const Side& side : {read_, write_}) {
      mask = builder.both(mask, indices.below(position[side.axis], extent(side)));
    }
    position[fast.axis] = position[fast.axis] + indices.lane(fast.lanes);
    visits.points.emplace_back(writer, std::move(position), fast.lanes, mask);
    visits.along_read.push_back(along_read);
    visits.along_write.push_back(along_write);
  }

  Visits cover_reads(KernelWriter& writer, const Indices& corner, const Index& thread) const {
    const int vectors = read_.length / read_.lanes;
    Visits visits;
    for (int first = 0; first < vectors * staged_rows(); first += kBlockThreads) {
      add_visit(writer, corner, read_, floor_mod(thread + first, vectors) * read_.lanes,
                floor_div(thread + first, vectors), visits);
    }
    return visits;
  }

  Visits cover_writes(KernelWriter& writer, const Indices& corner, const Index& thread) const {
    const int vectors = write_.length / write_.lanes;
    Visits visits;
    for (int first = 0; first < vectors * read_.length; first += kBlockThreads) {
      const Index along_read = floor_div(thread + first, vectors);
      Indices row = corner;
      row[read_.axis] = corner[read_.axis] + along_read;
      const Index start = substitute(row_start_, variables_of(body_.rows), row);
      const Index shift = skew_ > 0 ? skew_ - floor_mod(start, skew_) : 0;
      add_visit(writer, corner, write_, along_read,
                floor_mod(thread + first, vectors) * write_.lanes + shift, visits);
    }
    return visits;
  }

  // Returns the shared buffer of each staged load.
  std::vector<int> stage(KernelWriter& writer, Visits reads) const {
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    for (const Access& access : staged_) {
      for (Point& point : reads.points) {
        point.value(access.step);
      }
    }
    std::vector<int> tiles;
    for (const Access& access : staged_) {
      tiles.push_back(builder.shared_buffer(carrier_of(body_.steps[access.step].dtype),
                                            std::int64_t{pitch(access)} * staged_rows()));
      const int alignment = read_.length * access.bytes < kBankBytes
                                ? 0
                                : std::min(kBankBytes, read_.lanes * access.bytes);
      for (std::size_t i = 0; i < reads.points.size(); ++i) {
        const Index place = reads.along_write[i] * pitch(access) + reads.along_read[i];
        builder.store(tiles.back(), indices.emit(place),
                      builder.splat(reads.points[i].value(access.step), read_.lanes),
                      indices.below(reads.along_write[i], staged_rows()), alignment);
      }
    }
    builder.barrier();
    return tiles;
  }

  void emit_tile(KernelWriter& writer, const Indices& corner) const {
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const Index thread = indices.bind(builder.thread_index(), kBlockThreads);
    const std::vector<int> tiles = stage(writer, cover_reads(writer, corner, thread));
    Visits writes = cover_writes(writer, corner, thread);
    for (std::size_t i = 0; i < writes.points.size(); ++i) {
      for (std::size_t load = 0; load < staged_.size(); ++load) {
        std::vector<Value> lanes;
        for (int lane = 0; lane < write_.lanes; ++lane) {
          const Index place =
              (writes.along_write[i] + lane) * pitch(staged_[load]) + writes.along_read[i];
          lanes.push_back(builder.load(tiles[load], indices.emit(place)));
        }
        writes.points[i].set(staged_[load].step, builder.compose(lanes));
      }
    }
    write_points(writes.points, body_.stores);
  }

  ProgramBuilder& program_;
  const Body& body_;
  std::vector<Access> staged_;
  Side read_;
  Side write_;
  int skew_ = 0;     ///< The elements in a sector, if the tile's rows are moved back.
  Index row_start_;  ///< If so, the offset of a row in the result.
};

}  // namespace

bool try_schedule_transpose(ProgramBuilder& program, const Body& body) {
  for (std::ptrdiff_t axis = std::ssize(body.rows) - 2; axis >= 0; --axis) {
    std::vector<Access> staged = body.crossing_loads(axis);
    staged.resize(std::min<std::size_t>(staged.size(), kMaxStagedLoads));
    if (!staged.empty() &&
        !program.assumptions().at_most(body.rows.back().extent, kShortestTiledAxis - 1)) {
      TransposeSchedule(program, body, axis, std::move(staged)).emit();
      return true;
    }
  }
  return false;
}

}  // namespace kiln::codegen::gpu
