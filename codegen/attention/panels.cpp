// Attention on the CPU, for many rows. The lanes of a vector are rows, so the softmax never looks
// across them, and both products multiply a few vectors, a panel, by single keys or values:
//
//   for each block of keys: copy its keys and values to the stack, as f32
//     for each panel of the task's rows: scores, then weights, then sums
#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/dtype.hpp"
#include "codegen/attention/candidate.hpp"
#include "codegen/attention/softmax.hpp"
#include "codegen/cpu/matmul_writer.hpp"
#include "codegen/cpu/segments.hpp"

namespace kiln::codegen::attention {
namespace {

using ir::Index;

constexpr int kBlockKeys = 64;
constexpr int kMostTaskRows = 64;
// The keys or channels whose sums are in registers at once.
constexpr int kStripLength = 4;

struct PanelShape {
  int lanes;
  int vectors;
  int panels;

  int panel_rows() const { return lanes * vectors; }
  int rows() const { return panel_rows() * panels; }
  std::string name() const {
    return fmt::format("{} panels of {} rows, by {} keys", panels, panel_rows(), kBlockKeys);
  }
};

class PanelKernel {
 public:
  PanelKernel(const Problem& problem, const PanelShape& shape)
      : problem_(problem),
        shape_(shape),
        writer_(problem.program(), problem.body(), "attention"),
        builder_(writer_.builder()),
        indices_(writer_.indices()),
        softmax_(writer_, problem),
        depth_pitch_(round_up(problem.depth_bound(), shape.lanes)),
        channel_pitch_(round_up(problem.channel_bound(), std::max(shape.lanes, kStripLength))),
        queries_(buffer(depth_pitch_ * shape.rows())),
        sums_(buffer(channel_pitch_ * shape.rows())),
        highest_(buffer(shape.rows())),
        totals_(buffer(shape.rows())),
        keys_(buffer(depth_pitch_ * kBlockKeys)),
        values_(buffer(channel_pitch_ * kBlockKeys)),
        weights_(buffer(std::int64_t{kBlockKeys} * shape.panel_rows())) {}

  void launch() {
    const ir::Axes batch = problem_.batch();
    const Index tiles = ceil_div(problem_.rows(), shape_.rows());
    const ir::Indices grid = {size_of(batch), tiles};
    writer_.launch(product(grid), 1, shape_.name(), [&](const Index& block) {
      const ir::Indices place = unflatten(block, grid);
      batch_ = unflatten(place[0], extents_of(batch));
      // A thread takes neighbouring tasks, so early rows alternate with late ones, which have more
      // keys.
      const Index half = floor_div(place[1], 2);
      const Index tile = half + floor_mod(place[1], 2) * (tiles - 1 - 2 * half);
      first_row_ = indices_.bind(indices_.emit(tile), tiles) * shape_.rows();
      for_each_panel([&] { begin(); });
      softmax_.for_each_block(span_of(first_row_, shape_.rows()), kBlockKeys,
                              [&](const SoftmaxWriter::Block& keys) {
                                copy_lines(Operand::keys, keys);
                                copy_lines(Operand::values, keys);
                                for_each_panel([&] { attend(keys); });
                              });
      for_each_panel([&] { finish(); });
    });
  }

 private:
  using Vectors = std::vector<Value>;

  int buffer(std::int64_t size) { return builder_.shared_buffer(problem_.sum_dtype(), size); }
  Value load(int from, const Index& offset) {
    return builder_.load(from, indices_.emit(offset), shape_.lanes);
  }
  void store(int to, const Index& offset, Value value) {
    builder_.store(to, indices_.emit(offset), value);
  }

  RowSpan span_of(const Index& first, int count) {
    const Index& rows = problem_.rows();
    return {batch_, first, indices_.bind(indices_.emit(min(first + count, rows) - 1), rows)};
  }

  void for_each_panel(const std::function<void()>& body) {
    cpu::repeat(writer_, shape_.panels, [&](const Index& panel) {
      panel_ = panel;
      builder_.branch(indices_.below(panel_row(), problem_.rows()), body);
    });
  }

  Index panel_row() const { return first_row_ + panel_ * shape_.panel_rows(); }

  // Where a vector of the panel is in a buffer that has `lines` for each row.
  Index in_panel(std::int64_t lines, const Index& line, const Index& vector) const {
    return ((panel_ * lines + line) * shape_.vectors + vector) * shape_.lanes;
  }

  Index in_weights(const Index& key, const Index& vector) const {
    return (key * shape_.vectors + vector) * shape_.lanes;
  }

  Index rows_of(const Index& vector) {
    return panel_row() + vector * shape_.lanes + indices_.lane(shape_.lanes);
  }

  Value rows_exist(const Index& vector) {
    const bool are_whole = floor_mod(problem_.rows(), shape_.panel_rows()) == 0;
    return are_whole ? Value() : indices_.below(rows_of(vector), problem_.rows());
  }

  KeyRange bounds_of(const Index& vector) {
    Point rows(writer_, problem_.position({batch_, rows_of(vector)}), shape_.lanes,
               rows_exist(vector));
    return softmax_.mask().row_keys(writer_, rows);
  }

  void begin() {
    cpu::repeat(writer_, shape_.vectors, [&](const Index& vector) {
      writer_.loop(0, problem_.depth().extent, 1, [&](const Index& depth) {
        const Place place = {batch_, rows_of(vector), 0, 0, depth};
        store(queries_, in_panel(depth_pitch_, depth, vector),
              softmax_.operand(Operand::queries, place, shape_.lanes, rows_exist(vector)));
      });
      writer_.loop(0, channel_pitch_, 1, [&](const Index& channel) {
        store(sums_, in_panel(channel_pitch_, channel, vector), softmax_.real(0, shape_.lanes));
      });
      store(highest_, in_panel(1, 0, vector), softmax_.lowest(shape_.lanes));
      store(totals_, in_panel(1, 0, vector), softmax_.real(0, shape_.lanes));
    });
  }

  // Up to a whole strip, the lines past the block's count repeat its last.
  void copy_lines(Operand operand, const SoftmaxWriter::Block& keys) {
    const bool are_keys = operand == Operand::keys;
    const Index& width = (are_keys ? problem_.depth() : problem_.channels()).extent;
    const std::int64_t pitch = are_keys ? depth_pitch_ : channel_pitch_;
    writer_.loop(0, strips_of(keys.count) * kStripLength, 1, [&](const Index& line) {
      const Index key = indices_.bind(indices_.emit(keys.first + min(line, keys.count - 1)),
                                      problem_.keys().extent);
      cpu::repeat(writer_, pitch / shape_.lanes, [&](const Index& vector) {
        const Index along = vector * shape_.lanes + indices_.lane(shape_.lanes);
        const Place place = {batch_, 0, key, along, along};
        store(are_keys ? keys_ : values_, line * pitch + vector * shape_.lanes,
              softmax_.operand(operand, place, shape_.lanes, indices_.below(along, width)));
      });
    });
  }

  Index strips_of(const Index& count) {
    return indices_.bind(indices_.emit(ceil_div(count, kStripLength)),
                         kBlockKeys / kStripLength + 1);
  }

  // Adds to the sums of a strip, which `initial` gives, the terms below `terms`.
  Vectors multiply(const Index& terms, const std::function<Value(int, int)>& initial,
                   const std::function<Value(const Index&, int)>& vector_of,
                   const std::function<Value(const Index&, int)>& scalar_of) {
    Vectors sums;
    for (int sum = 0; sum < kStripLength * shape_.vectors; ++sum) {
      sums.push_back(builder_.variable(initial(sum / shape_.vectors, sum % shape_.vectors)));
    }
    writer_.loop(0, terms, 1, [&](const Index& term) {
      Vectors vectors;
      for (int vector = 0; vector < shape_.vectors; ++vector) {
        vectors.push_back(vector_of(term, vector));
      }
      for (int line = 0; line < kStripLength; ++line) {
        const Value scalar = scalar_of(term, line);
        for (int vector = 0; vector < shape_.vectors; ++vector) {
          softmax_.multiply_add(sums[line * shape_.vectors + vector], scalar, vectors[vector]);
        }
      }
    });
    std::ranges::transform(sums, sums.begin(), [&](Value sum) { return builder_.read(sum); });
    return sums;
  }

  void multiply_keys(const Index& count) {
    writer_.loop(0, strips_of(count), 1, [&](const Index& strip) {
      const Index first = strip * kStripLength;
      const Vectors sums = multiply(
          problem_.depth().extent, [&](int, int) { return softmax_.real(0, shape_.lanes); },
          [&](const Index& depth, int vector) {
            return load(queries_, in_panel(depth_pitch_, depth, vector));
          },
          [&](const Index& depth, int line) {
            return builder_.load(keys_, indices_.emit((first + line) * depth_pitch_ + depth));
          });
      for (int sum = 0; sum < std::ssize(sums); ++sum) {
        store(weights_, in_weights(first + sum / shape_.vectors, sum % shape_.vectors), sums[sum]);
      }
    });
  }

  // Turns a vector's products into weights. Returns what the sums so far must be multiplied by.
  Value weigh(const SoftmaxWriter::Block& keys, const Index& count, const Index& vector) {
    const Value exists = rows_exist(vector);
    const Value before = load(highest_, in_panel(1, 0, vector));
    const Value running = builder_.variable(before);
    const auto for_each_score = [&](const std::function<Value(const Place&, Value)>& score_of) {
      writer_.loop(0, count, 1, [&](const Index& key) {
        const Value score = score_of({batch_, rows_of(vector), keys.first + key},
                                     load(weights_, in_weights(key, vector)));
        store(weights_, in_weights(key, vector), score);
        builder_.assign(running, softmax_.higher(builder_.read(running), score));
      });
    };
    builder_.branch(keys.is_clear, [&] {
      for_each_score([&](const Place& place, Value product) {
        return softmax_.score(place, product, exists);
      });
    });
    builder_.branch(builder_.element(ir::ElementOp::invert, {keys.is_clear}), [&] {
      const KeyRange bounds = bounds_of(vector);
      for_each_score([&](const Place& place, Value product) {
        return softmax_.masked_score(place, product, exists, bounds);
      });
    });
    const Value highest = builder_.read(running);
    const Value fading = softmax_.weight(before, highest);
    const Value total = builder_.variable(softmax_.real(0, shape_.lanes));
    writer_.loop(0, count, 1, [&](const Index& key) {
      const Value weight = softmax_.weight(load(weights_, in_weights(key, vector)), highest);
      store(weights_, in_weights(key, vector), weight);
      builder_.assign(total, builder_.add(builder_.read(total), weight));
    });
    const Value faded = builder_.multiply(load(totals_, in_panel(1, 0, vector)), fading);
    store(totals_, in_panel(1, 0, vector), builder_.add(faded, builder_.read(total)));
    store(highest_, in_panel(1, 0, vector), highest);
    return fading;
  }

  void add_values(const Index& count, int fadings) {
    writer_.loop(0, ceil_div(problem_.channels().extent, kStripLength), 1, [&](const Index& strip) {
      const Index first = strip * kStripLength;
      const Vectors sums = multiply(
          count, [&](int, int) { return softmax_.real(0, shape_.lanes); },
          [&](const Index& key, int vector) { return load(weights_, in_weights(key, vector)); },
          [&](const Index& key, int line) {
            return builder_.load(values_, indices_.emit(key * channel_pitch_ + first + line));
          });
      for (int sum = 0; sum < std::ssize(sums); ++sum) {
        const int vector = sum % shape_.vectors;
        const Index offset = in_panel(channel_pitch_, first + sum / shape_.vectors, vector);
        const Value before = load(sums_, offset);
        const Value faded = builder_.multiply(before, load(fadings, in_weights(0, vector)));
        store(sums_, offset, builder_.add(faded, sums[sum]));
      }
    });
  }

  // Tries a residue key by key until one counts, since intervals know nothing of a mask in memory.
  Value has_score(const SoftmaxWriter::Block& keys, const Index& count) {
    if (!softmax_.mask().has_residue()) {
      return {};
    }
    const Value found = builder_.variable(keys.is_clear);
    cpu::repeat(writer_, shape_.vectors, [&](const Index& vector) {
      const Value exists = rows_exist(vector);
      const KeyRange bounds = bounds_of(vector);
      writer_.loop(0, count, 1, [&](const Index& key) {
        builder_.branch(builder_.element(ir::ElementOp::invert, {builder_.read(found)}), [&] {
          const Place place = {batch_, rows_of(vector), keys.first + key};
          builder_.assign(found,
                          writer_.any_lane(softmax_.counts(place, shape_.lanes, exists, bounds)));
        });
      });
    });
    return builder_.read(found);
  }

  // The panel's own bounds may end before the task's do.
  void attend(const SoftmaxWriter::Block& keys) {
    const KeyRange needed =
        softmax_.mask().tile_keys(writer_, span_of(panel_row(), shape_.panel_rows())).needed;
    const Value first = indices_.emit(keys.first);
    const Value starts = builder_.less(needed.first, indices_.emit(keys.first + keys.count));
    builder_.branch(builder_.both(starts, builder_.less(first, needed.end)), [&] {
      const Value left = builder_.subtract(needed.end, first);
      const Index count =
          indices_.bind(builder_.element(ir::ElementOp::minimum, {left, indices_.emit(keys.count)}),
                        kBlockKeys + 1);
      builder_.branch(has_score(keys, count), [&] {
        const int fadings = buffer(shape_.panel_rows());
        multiply_keys(count);
        cpu::repeat(writer_, shape_.vectors, [&](const Index& vector) {
          store(fadings, in_weights(0, vector), weigh(keys, count, vector));
        });
        add_values(count, fadings);
      });
    });
  }

  void finish() {
    const Index& channels = problem_.channels().extent;
    const int lanes = channels == 1 ? 1 : shape_.lanes;
    writer_.loop(0, shape_.panel_rows(), 1, [&](const Index& row) {
      builder_.branch(indices_.below(panel_row() + row, problem_.rows()), [&] {
        const Value inverse =
            softmax_.inverse(builder_.load(totals_, indices_.emit(in_panel(1, 0, 0) + row)));
        cpu::repeat(writer_, ceil_div(channels, lanes), [&](const Index& vector) {
          const Index channel = vector * lanes + indices_.lane(lanes);
          const Value sums =
              builder_.load(sums_, indices_.emit(in_panel(channel_pitch_, channel, 0) + row));
          emit_result(writer_, problem_, {batch_, panel_row() + row, 0, vector * lanes},
                      builder_.multiply(sums, inverse), indices_.below(channel, channels), {});
        });
      });
    });
  }

  const Problem& problem_;
  const PanelShape& shape_;
  KernelWriter writer_;
  Builder& builder_;
  IndexEmitter& indices_;
  SoftmaxWriter softmax_;
  std::int64_t depth_pitch_;
  std::int64_t channel_pitch_;
  // On the stack. The first four are by panel, and `weights_` is that of the panel at hand.
  int queries_;
  int sums_;
  int highest_;
  int totals_;
  int keys_;
  int values_;
  int weights_;

  ir::Indices batch_;
  Index first_row_;
  Index panel_;
};

}  // namespace

void add_panel_candidates(const Problem& problem, Candidates& candidates) {
  const Target& target = problem.program().target();
  const bool packs = problem.estimated_rows() < kMostTaskRows;
  Problem packed = problem;
  if (packs) {
    packed.pack_group();
  }
  const std::int64_t rows = packed.estimated_rows();
  const int lanes = target.vector_bytes / dtype_bytes(problem.sum_dtype());
  if (rows <= std::max(lanes / 2, kStripLength)) {
    return;
  }
  const int most_vectors = cpu::sum_registers(target) >= 4 * kStripLength ? 4 : 2;
  PanelShape shape = {
      lanes, static_cast<int>(std::min<std::int64_t>(ceil_div(rows, lanes), most_vectors))};
  shape.panels =
      static_cast<int>(ceil_div(std::min<std::int64_t>(rows, kMostTaskRows), shape.panel_rows()));
  candidates.push_back({shape.name(), [shape, packs](Problem own) {
                          if (packs) {
                            own.pack_group();
                          }
                          PanelKernel(own, shape).launch();
                        }});
}

}  // namespace kiln::codegen::attention
