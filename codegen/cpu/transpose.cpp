// A block copies a tile of each crossing input to the stack, so that memory is read in runs. Then,
// a strip of rows at a time, it turns the tile round in registers and computes those rows.
#include "codegen/cpu/transpose.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "codegen/cpu/nest.hpp"
#include "codegen/schedule/point.hpp"

namespace kiln::codegen::cpu {
namespace {

using ir::Index;
using ir::Indices;

constexpr int kReadBytes = 512;
constexpr int kWriteSide = 128;
constexpr int kMaxStagedLoads = 4;

class TransposeSchedule {
 public:
  TransposeSchedule(ProgramBuilder& program, const Body& body, std::size_t read_axis,
                    const std::vector<Access>& crossing)
      : body_(body), writer_(program, body, "transpose"), read_axis_(read_axis) {
    const ir::Axes read = {body.rows[read_axis]};
    const ir::Axes write = {body.rows.back()};
    lanes_ =
        Segments(read, Segments(write, vector_lanes(program.target(), body), 1).lanes(), 1).lanes();
    int bytes = 0;
    for (const Access& access : crossing) {
      bytes += access.bytes;
    }
    reads_ = Segments(read, lanes_, std::max(kReadBytes / (bytes * lanes_), 1));
    writes_ = Segments(write, lanes_, kWriteSide / lanes_);
    for (const Access& access : crossing) {
      // A vector of bools is no good to shuffle.
      const DType loaded = program.tensor(access.tensor).dtype;
      const DType dtype = loaded == boolean ? u8 : loaded;
      staged_.push_back({access, loaded, dtype,
                         builder().shared_buffer(dtype, write_side() * tile_pitch()),
                         builder().shared_buffer(dtype, lanes_ * (write_side() + 1))});
    }
  }

  void emit() {
    for (const Store& store : body_.stores) {
      bypass_caches_if_large(writer_, store, writes_);
    }
    Indices tiles = extents_of(body_.rows);
    tiles[read_axis_] = reads_.count();
    tiles.back() = writes_.count();
    const Index count = product(tiles);
    const Index each = units_per_block(body_, reads_.elements() * writes_.elements());
    const std::string schedule = fmt::format("{} x {} tiles, turned {} lanes at a time",
                                             reads_.length() * lanes_, write_side(), lanes_);
    writer_.launch(ceil_div(count, each), 1, schedule, [&](const Index& block) {
      repeat_share(writer_, count, each, block,
                   [&](const Index& number) { emit_tile(unflatten(number, tiles)); });
    });
  }

 private:
  struct Staged {
    Access access;
    DType loaded;
    DType held;
    int tile;   ///< A row for each place along the written axis.
    int strip;  ///< A row for each of `lanes_` places along the read axis, and a spare vector.
  };

  Builder& builder() { return writer_.builder(); }
  std::int64_t write_side() const { return writes_.length() * lanes_; }
  // The spare vector spreads a column of the tile over the cache's sets.
  std::int64_t tile_pitch() const { return (reads_.length() + 1) * lanes_; }

  Value load(int buffer, const Index& offset) {
    return builder().load(buffer, writer_.indices().emit(offset), lanes_);
  }

  void store(int buffer, const Index& offset, Value value) {
    builder().store(buffer, writer_.indices().emit(offset), value);
  }

  Indices position_at(Indices tile, const Index& read, const Index& write) const {
    tile[read_axis_] = read;
    tile.back() = write;
    return tile;
  }

  void emit_tile(const Indices& tile) {
    const Index read_start = reads_.start(tile[read_axis_])[0];
    const Index write_start = writes_.start(tile.back())[0];
    const Index height = min(body_.rows[read_axis_].extent - read_start, reads_.length() * lanes_);
    const Index width = min(body_.rows.back().extent - write_start, write_side());
    repeat(writer_, width, [&](const Index& row) { fill_row(tile, write_start, row); });
    repeat(writer_, ceil_div(height, lanes_), [&](const Index& strip) {
      repeat(writer_, ceil_div(width, lanes_),
             [&](const Index& square) { turn_square(strip, square); });
      repeat(writer_, min(height - strip * lanes_, lanes_),
             [&](const Index& row) { compute_row(tile, read_start + strip * lanes_, row); });
    });
  }

  void fill_row(const Indices& tile, const Index& write_start, const Index& row) {
    reads_.visit_each(writer_, tile[read_axis_], false, [&](const Spot& spot) {
      Point point(writer_, position_at(tile, spot.position[0], write_start + row), lanes_,
                  spot.mask);
      for (const Staged& staged : staged_) {
        store(staged.tile, row * tile_pitch() + spot.slot * lanes_,
              builder().cast(point.value(staged.access.step), staged.held));
      }
    });
  }

  void turn_square(const Index& strip, const Index& square) {
    for (const Staged& staged : staged_) {
      std::vector<Value> vectors(lanes_);
      for (int row = 0; row < lanes_; ++row) {
        vectors[row] = load(staged.tile, (square * lanes_ + row) * tile_pitch() + strip * lanes_);
      }
      vectors = transposed(builder(), std::move(vectors));
      for (int row = 0; row < lanes_; ++row) {
        store(staged.strip, square * lanes_ + row * write_side(), vectors[row]);
      }
    }
  }

  void compute_row(const Indices& tile, const Index& strip_start, const Index& row) {
    const Index write_start = writes_.start(tile.back())[0];
    const auto locate = [&](const Indices& along) {
      return position_at(tile, strip_start + row, along[0]);
    };
    writes_.visit_aligned(writer_, tile.back(), body_.stores, locate, [&](const Spot& spot) {
      Point point(writer_, locate(spot.position), lanes_, spot.mask);
      const Index column = spot.position[0] - write_start - writer_.indices().lane(lanes_);
      for (const Staged& staged : staged_) {
        const Value value = load(staged.strip, row * write_side() + column);
        point.set(staged.access.step, builder().cast(value, staged.loaded));
      }
      write_points({&point, 1}, body_.stores);
    });
  }

  const Body& body_;
  KernelWriter writer_;
  std::size_t read_axis_;
  int lanes_ = 1;
  Segments reads_;
  Segments writes_;
  std::vector<Staged> staged_;
};

}  // namespace

// Interleaving the first half of the vectors with the second, once for each halving, transposes.
std::vector<Value> transposed(Builder& builder, std::vector<Value> vectors) {
  const int lanes = static_cast<int>(vectors.size());
  for (int round = 1; round < lanes; round *= 2) {
    std::vector<Value> next;
    for (int number = 0; number < lanes; ++number) {
      std::vector<int> selection(lanes);
      for (int lane = 0; lane < lanes; ++lane) {
        selection[lane] = lane % 2 * lanes + number % 2 * (lanes / 2) + lane / 2;
      }
      next.push_back(
          builder.pick({vectors[number / 2], vectors[(number + lanes) / 2]}, std::move(selection)));
    }
    vectors = std::move(next);
  }
  return vectors;
}

bool try_schedule_transpose(ProgramBuilder& program, const Body& body) {
  if (size_of(body.rows).range().max <= kLargestCompactSize) {
    return false;
  }
  for (std::size_t axis = 0; axis + 1 < body.rows.size(); ++axis) {
    std::vector<Access> crossing = body.crossing_loads(axis);
    if (!crossing.empty()) {
      crossing.resize(std::min<std::size_t>(crossing.size(), kMaxStagedLoads));
      TransposeSchedule(program, body, axis, crossing).emit();
      return true;
    }
  }
  return false;
}

}  // namespace kiln::codegen::cpu
