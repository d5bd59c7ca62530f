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
// With a last axis shorter than this, a thread's scattered reads stay in the cache for its
// neighbours.
constexpr int kShortestTiledAxis = 16;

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
  }

  void emit() {
    Indices tiles = extents_of(body_.rows);
    for (const Side& side : {read_, write_}) {
      tiles[side.axis] = ceil_div(extent(side), side.length);
    }
    KernelWriter writer(program_, body_, "transpose");
    const std::string schedule =
        fmt::format("{} x {} tiles through shared memory; reads {} lanes and writes {}",
                    read_.length, write_.length, read_.lanes, write_.lanes);
    writer.launch(product(tiles), kBlockThreads, schedule, [&](const Index& block) {
      Indices corner = unflatten(block, tiles);
      for (const Side& side : {read_, write_}) {
        corner[side.axis] = corner[side.axis] * side.length;
      }
      emit_tile(writer, corner);
    });
  }

 private:
  // A point of the tile, and its place in it along `fast` and `slow`.
  struct Visit {
    Index along_fast;
    Index along_slow;
  };

  const Index& extent(const Side& side) const { return body_.rows[side.axis].extent; }

  int lanes_along(const Side& side, int wanted) const {
    wanted = std::min({wanted, side.length, read_.length * write_.length / kBlockThreads});
    return program_.assumptions().divisible(extent(side), wanted)
               ? wanted
               : static_cast<int>(known_power_of_two(extent(side), wanted));
  }

  // A row of the tile is an odd number of banks long, so that its columns spread over all of them.
  int pitch(const Access& access) const {
    return read_.length + std::max(kBankBytes / access.bytes, 1);
  }

  // Covers the tile with this thread's points, neighbouring threads being neighbours along `fast`.
  std::vector<Visit> cover(KernelWriter& writer, const Indices& corner, const Side& fast,
                           const Side& slow, const Index& thread,
                           std::vector<Point>& points) const {
    IndexEmitter& indices = writer.indices();
    const int vectors_across = fast.length / fast.lanes;
    std::vector<Visit> visits;
    for (int first = 0; first < vectors_across * slow.length; first += kBlockThreads) {
      const Visit visit = {floor_mod(thread + first, vectors_across) * fast.lanes,
                           floor_div(thread + first, vectors_across)};
      Indices position = corner;
      position[fast.axis] = corner[fast.axis] + visit.along_fast;
      position[slow.axis] = corner[slow.axis] + visit.along_slow;
      const Value inside_fast = indices.below(position[fast.axis], extent(fast));
      const Value mask =
          writer.builder().both(inside_fast, indices.below(position[slow.axis], extent(slow)));
      position[fast.axis] = position[fast.axis] + indices.lane(fast.lanes);
      points.emplace_back(writer, std::move(position), fast.lanes, mask);
      visits.push_back(visit);
    }
    return visits;
  }

  void emit_tile(KernelWriter& writer, const Indices& corner) const {
    Builder& builder = writer.builder();
    IndexEmitter& indices = writer.indices();
    const Index thread = indices.bind(builder.thread_index(), kBlockThreads);

    std::vector<Point> readers;
    const std::vector<Visit> reads = cover(writer, corner, read_, write_, thread, readers);
    std::vector<int> tiles;
    for (const Access& access : staged_) {
      tiles.push_back(builder.shared_buffer(carrier_of(body_.steps[access.step].dtype),
                                            std::int64_t{pitch(access)} * write_.length));
      for (Point& point : readers) {
        point.value(access.step);
      }
    }
    for (std::size_t load = 0; load < staged_.size(); ++load) {
      const Access& access = staged_[load];
      const int alignment = read_.length * access.bytes < kBankBytes
                                ? 0
                                : std::min(kBankBytes, read_.lanes * access.bytes);
      for (std::size_t i = 0; i < readers.size(); ++i) {
        const Index place = reads[i].along_slow * pitch(access) + reads[i].along_fast;
        builder.store(tiles[load], indices.emit(place),
                      builder.splat(readers[i].value(access.step), read_.lanes), {}, alignment);
      }
    }
    builder.barrier();

    std::vector<Point> writers;
    const std::vector<Visit> writes = cover(writer, corner, write_, read_, thread, writers);
    for (std::size_t i = 0; i < writers.size(); ++i) {
      for (std::size_t load = 0; load < staged_.size(); ++load) {
        std::vector<Value> lanes;
        for (int lane = 0; lane < write_.lanes; ++lane) {
          const Index place =
              (writes[i].along_fast + lane) * pitch(staged_[load]) + writes[i].along_slow;
          lanes.push_back(builder.load(tiles[load], indices.emit(place)));
        }
        writers[i].set(staged_[load].step, builder.compose(lanes));
      }
    }
    write_points(writers, body_.stores);
  }

  ProgramBuilder& program_;
  const Body& body_;
  std::vector<Access> staged_;
  Side read_;
  Side write_;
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
