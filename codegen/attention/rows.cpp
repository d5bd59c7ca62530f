// Attention a few rows at a time, for any size, dtype and target. A task goes through the keys in
// blocks. It first has a key in each thread of a wave, or in each lane of a CPU's vector, to find
// the weights, and then has channels there, to sum the values.
#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/attention/candidate.hpp"
#include "codegen/attention/softmax.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::ElementOp;
using ir::Index;

constexpr int kMostRowsOnGpu = 8;
constexpr int kMostRowsOnCpu = 4;
constexpr int kMostTaskChannels = 128;
constexpr int kWavesOnProcessor = 16;
// It does not depend on the number of threads, so neither does a result.
constexpr int kWantedCpuTasks = 16;
constexpr int kFewestCpuKeysInSplit = 512;
constexpr int kValuesInFlight = 4;

struct RowShape {
  int rows = 1;
  int splits = 1;

  std::string name() const {
    return fmt::format("{} rows a task{}", rows,
                       splits > 1 ? fmt::format(", keys in {}", splits) : "");
  }
};

class RowKernel {
 public:
  RowKernel(const Problem& problem, const RowShape& shape)
      : problem_(problem),
        shape_(shape),
        writer_(problem.program(), problem.body(), "attention"),
        builder_(writer_.builder()),
        indices_(writer_.indices()),
        softmax_(writer_, problem),
        threads_(writer_.target().wave) {
    const Target& target = writer_.target();
    const int widest = target.vector_bytes / dtype_bytes(problem.sum_dtype());
    const int channels = std::min(problem.channel_bound(), kMostTaskChannels);
    key_lanes_ = target.is_gpu() ? 1 : widest;
    depth_lanes_ = lanes_along(problem.depth(), widest);
    const auto share = std::bit_ceil(static_cast<unsigned>(ceil_div(channels, threads_)));
    channel_lanes_ = lanes_along(problem.channels(), std::min(widest, static_cast<int>(share)));
    vectors_ =
        static_cast<int>(ceil_div(std::max(channels, 1), std::int64_t{threads_} * channel_lanes_));
    weights_ = builder_.shared_buffer(problem.sum_dtype(), std::int64_t{block_keys()} * shape.rows);
  }

  void launch() {
    const ir::Axes batch = problem_.batch();
    const Index tiles = ceil_div(problem_.rows(), shape_.rows);
    const ir::Indices grid = {size_of(batch), tiles,
                              ceil_div(problem_.channels().extent, task_channels())};
    writer_.launch(product(grid), threads_, shape_.name(), [&](const Index& block) {
      const ir::Indices place = unflatten(block, grid);
      thread_ = threads_ == 1 ? 0 : indices_.bind(builder_.thread_index(), threads_);
      batch_ = unflatten(place[0], extents_of(batch));
      first_row_ = place[1] * shape_.rows;
      first_channel_ = place[2] * task_channels();
      begin();
      softmax_.for_each_block({batch_, rows_.front().row, rows_.back().row}, block_keys(),
                              [&](const SoftmaxWriter::Block& keys) {
                                builder_.branch(has_score(keys), [&] {
                                  weigh(keys);
                                  add_values(keys);
                                });
                              });
      finish();
    });
  }

 private:
  struct Row {
    Index row;  ///< Those past the end repeat the last.
    KeyRange bounds;
    Value highest;
    Value total;  ///< Each thread or lane has a part.
    std::vector<Value> sums;
  };

  int block_keys() const { return threads_ * key_lanes_; }
  int task_channels() const { return threads_ * channel_lanes_ * vectors_; }

  // A GPU's vectors are whole or absent; a CPU masks its lanes.
  int lanes_along(const ir::Axis& axis, int widest) {
    if (axis.extent == 1) {
      return 1;
    }
    return !writer_.target().is_gpu() || writer_.assumptions().divisible(axis.extent, widest)
               ? widest
               : 1;
  }

  Value vector_mask(const Index& first, int lanes, const Index& extent) {
    const bool is_whole = writer_.target().is_gpu() || floor_mod(extent, lanes) == 0;
    return indices_.below(is_whole ? first : first + indices_.lane(lanes), extent);
  }

  Index channel_of(int vector) const {
    return first_channel_ + (std::int64_t{vector} * threads_ + thread_) * channel_lanes_;
  }

  Value of_all_lanes(Value value, const std::function<Value(Value, Value)>& combine) {
    for (int lanes = builder_.lanes_of(value) / 2; lanes > 0; lanes /= 2) {
      std::vector<int> selection(lanes);
      std::iota(selection.begin(), selection.end(), 0);
      const Value low = builder_.pick({value}, selection);
      std::iota(selection.begin(), selection.end(), lanes);
      value = combine(low, builder_.pick({value}, selection));
    }
    return value;
  }

  Value of_all_keys(Value value, const std::function<Value(Value, Value)>& combine) {
    value = of_all_lanes(value, combine);
    for (int bits = 1; bits < threads_; bits *= 2) {
      const Value other = builder_.with_integer(ElementOp::bit_xor, builder_.thread_index(), bits);
      value = combine(value, builder_.shuffle(value, other));
    }
    return value;
  }

  void begin() {
    for (int number = 0; number < shape_.rows; ++number) {
      const Index& rows = problem_.rows();
      Row& row = rows_.emplace_back(
          indices_.bind(indices_.emit(min(first_row_ + number, rows - 1)), rows));
      Point point(writer_, problem_.position({batch_, row.row}), 1);
      row.bounds = softmax_.mask().row_keys(writer_, point);
      row.highest = builder_.variable(softmax_.lowest());
      row.total = builder_.variable(softmax_.real(0, key_lanes_));
      for (int vector = 0; vector < vectors_; ++vector) {
        row.sums.push_back(builder_.variable(softmax_.real(0, channel_lanes_)));
      }
    }
  }

  // Tries a residue on each score, since intervals know nothing of a mask that is in memory.
  Value has_score(const SoftmaxWriter::Block& keys) {
    if (!softmax_.mask().has_residue()) {
      return {};
    }
    const auto either = [&](Value a, Value b) {
      return builder_.element(ElementOp::bit_or, {a, b});
    };
    const Index slot = thread_ + indices_.lane(key_lanes_);
    const Value exists = indices_.below(slot, keys.count);
    Value any = builder_.integer(boolean, 0);
    for (const Row& row : rows_) {
      any = either(any, softmax_.counts({batch_, row.row, keys.first + slot}, key_lanes_, exists,
                                        row.bounds));
    }
    return builder_.with_integer(ElementOp::not_equal, of_all_keys(builder_.cast(any, i32), either),
                                 0);
  }

  // The product of each row with one key.
  std::vector<Value> products(const Index& key) {
    std::vector<Value> sums;
    for (int number = 0; number < shape_.rows; ++number) {
      sums.push_back(builder_.variable(softmax_.real(0, depth_lanes_)));
    }
    const auto add_terms = [&](const Index& vector, Value mask) {
      const Index depth = vector * depth_lanes_ + indices_.lane(depth_lanes_);
      const Value own =
          softmax_.operand(Operand::keys, {batch_, 0, key, 0, depth}, depth_lanes_, mask);
      for (int number = 0; number < shape_.rows; ++number) {
        const Place place = {batch_, rows_[number].row, 0, 0, depth};
        softmax_.multiply_add(sums[number], own,
                              softmax_.operand(Operand::queries, place, depth_lanes_, mask));
      }
    };
    const Index& depth = problem_.depth().extent;
    const Index whole = floor_div(depth, depth_lanes_);
    const int unroll = static_cast<int>(known_power_of_two(whole, kValuesInFlight));
    writer_.loop(0, floor_div(whole, unroll), 1, [&](const Index& turn) {
      for (int vector = 0; vector < unroll; ++vector) {
        add_terms(turn * unroll + vector, {});
      }
    });
    if (!writer_.target().is_gpu() && floor_mod(depth, depth_lanes_) != 0) {
      add_terms(whole, vector_mask(whole * depth_lanes_, depth_lanes_, depth));
    }
    for (Value& sum : sums) {
      sum = of_all_lanes(builder_.read(sum), [&](Value a, Value b) { return builder_.add(a, b); });
    }
    return sums;
  }

  Value weight_offset(int row, const Index& key) {
    return indices_.emit(threads_ == 1 ? std::int64_t{row} * block_keys() + key
                                       : key * shape_.rows + row);
  }

  // The products of each row with the keys that this thread has.
  std::vector<Value> own_products(const SoftmaxWriter::Block& keys) {
    const auto key_at = [&](const Index& number) {
      const Value key = indices_.emit(keys.first + min(number, keys.count - 1));
      return indices_.bind(key, problem_.keys().extent);
    };
    if (threads_ > 1) {
      return products(key_at(thread_));
    }
    writer_.loop(0, block_keys(), 1, [&](const Index& number) {
      const std::vector<Value> sums = products(key_at(number));
      for (int row = 0; row < shape_.rows; ++row) {
        builder_.store(weights_, weight_offset(row, number), sums[row]);
      }
    });
    std::vector<Value> vectors;
    for (int row = 0; row < shape_.rows; ++row) {
      vectors.push_back(builder_.load(weights_, weight_offset(row, 0), key_lanes_));
    }
    return vectors;
  }

  void weigh(const SoftmaxWriter::Block& keys) {
    const std::vector<Value> own = own_products(keys);
    const Index slot = thread_ + indices_.lane(key_lanes_);
    const Value exists = indices_.below(slot, keys.count);
    for (int number = 0; number < shape_.rows; ++number) {
      Row& row = rows_[number];
      const Value score = softmax_.masked_score({batch_, row.row, keys.first + slot}, own[number],
                                                exists, row.bounds);
      const Value before = builder_.read(row.highest);
      const Value highest = of_all_keys(softmax_.higher(before, score),
                                        [&](Value a, Value b) { return softmax_.higher(a, b); });
      const Value fading = softmax_.weight(before, highest);
      const Value weight = softmax_.weight(score, highest);
      builder_.assign(row.highest, highest);
      builder_.assign(row.total,
                      builder_.add(builder_.multiply(builder_.read(row.total), fading), weight));
      for (const Value sum : row.sums) {
        builder_.assign(sum, builder_.multiply(builder_.read(sum), fading));
      }
      builder_.store(weights_, weight_offset(number, thread_), weight);
    }
  }

  void add_values(const SoftmaxWriter::Block& keys) {
    const int unroll = threads_ > 1 ? kValuesInFlight : 1;
    const auto synchronise = [&] { threads_ > 1 ? builder_.barrier() : void(); };
    synchronise();
    const Index turns =
        indices_.bind(indices_.emit(ceil_div(keys.count, unroll)), block_keys() / unroll + 1);
    writer_.loop(0, turns, 1, [&](const Index& turn) {
      for (int item = 0; item < unroll * vectors_; ++item) {
        const Index slot = turn * unroll + item / vectors_;
        const Index channel = channel_of(item % vectors_);
        const Value mask =
            builder_.both(item < vectors_ ? Value() : indices_.below(slot, keys.count),
                          vector_mask(channel, channel_lanes_, problem_.channels().extent));
        const Place place = {batch_, 0, keys.first + slot, channel + indices_.lane(channel_lanes_)};
        const Value values = softmax_.operand(Operand::values, place, channel_lanes_, mask);
        for (int number = 0; number < shape_.rows; ++number) {
          const Value weight = builder_.load(weights_, weight_offset(number, slot));
          softmax_.multiply_add(rows_[number].sums[item % vectors_], weight, values);
        }
      }
    });
    synchronise();
  }

  // The sums pass through memory, so that the epilogue is emitted once, in a loop.
  void finish() {
    const int lanes = channel_lanes_;
    const int pitch = (vectors_ + 2) * lanes;
    const int held =
        builder_.shared_buffer(problem_.sum_dtype(), std::int64_t{shape_.rows} * threads_ * pitch);
    const auto offset = [&](const Index& row, const Index& vector) {
      return indices_.emit(((row * (vectors_ + 2) + vector) * threads_ + thread_) * lanes);
    };
    for (int number = 0; number < shape_.rows; ++number) {
      const Row& row = rows_[number];
      const Value total = of_all_keys(builder_.read(row.total),
                                      [&](Value a, Value b) { return builder_.add(a, b); });
      const Value inverse = softmax_.inverse(total);
      for (int vector = 0; vector < vectors_; ++vector) {
        builder_.store(held, offset(number, vector),
                       builder_.multiply(builder_.read(row.sums[vector]), inverse));
      }
      builder_.store(held, offset(number, vectors_), builder_.read(row.highest));
      builder_.store(held, offset(number, vectors_ + 1), total);
    }
    writer_.loop(0, std::int64_t{shape_.rows} * vectors_, 1, [&](const Index& item) {
      const Index number = floor_div(item, vectors_);
      const Index vector = floor_mod(item, vectors_);
      const Index channel = first_channel_ + (vector * threads_ + thread_) * lanes;
      const Index& channels = problem_.channels().extent;
      const Value row_exists = indices_.below(first_row_ + number, problem_.rows());
      builder_.branch(builder_.both(row_exists, indices_.below(channel, channels)), [&] {
        const RowTotals totals = {builder_.load(held, offset(number, vectors_)),
                                  builder_.load(held, offset(number, vectors_ + 1))};
        const Value results = builder_.load(held, offset(number, vector), lanes);
        emit_result(writer_, problem_, {batch_, first_row_ + number, 0, channel}, results,
                    vector_mask(channel, lanes, channels), totals);
      });
    });
  }

  const Problem& problem_;
  const RowShape& shape_;
  KernelWriter writer_;
  Builder& builder_;
  IndexEmitter& indices_;
  SoftmaxWriter softmax_;
  int threads_;
  int key_lanes_;
  int depth_lanes_;
  int channel_lanes_;
  int vectors_;  ///< Of channels, in each thread.
  int weights_;

  Index thread_;
  ir::Indices batch_;
  Index first_row_;
  Index first_channel_;
  std::vector<Row> rows_;
};

}  // namespace

void add_row_candidates(const Problem& problem, Candidates& candidates) {
  const Target& target = problem.program().target();
  Problem packed = problem;
  packed.pack_group();
  const std::int64_t most = target.is_gpu() ? kMostRowsOnGpu : kMostRowsOnCpu;
  RowShape shape = {kMostRowsOnCpu};
  if (problem.has_ordinary_sizes()) {
    shape.rows = static_cast<int>(std::min(packed.estimated_rows(), most));
    const std::int64_t tasks =
        packed.estimated_batches() * ceil_div(packed.estimated_rows(), shape.rows);
    shape.splits =
        target.is_gpu()
            ? split_count(packed, tasks, std::int64_t{target.processors} * kWavesOnProcessor,
                          2 * target.wave)
            : split_count(packed, tasks, kWantedCpuTasks, kFewestCpuKeysInSplit);
  }
  candidates.push_back({shape.name(), [shape](Problem own) {
                          own.pack_group();
                          launch_in_parts(std::move(own), shape.splits, [&](const Problem& part) {
                            RowKernel(part, shape).launch();
                          });
                        }});
}

}  // namespace kiln::codegen::attention
