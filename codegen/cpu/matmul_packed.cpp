// A task computes one tile of the result, with all its scratch memory on the stack:
//
//   for each slice of the depth
//     pack the tile's columns of the right operands as panels, unless the rows are few
//     for each strip of rows
//       pack the strip of the left operand
//       for each panel, multiply in registers and add to the sums
//       after the last slice, run the epilogue on the strip
//
// Packing computes the operands' steps, so what is multiplied always has the dtype of the sums.
#include <algorithm>

#include "base/arithmetic.hpp"
#include "codegen/cpu/matmul.hpp"
#include "codegen/cpu/matmul_blocking.hpp"
#include "codegen/cpu/matmul_writer.hpp"
#include "codegen/cpu/segments.hpp"
#include "codegen/cpu/transpose.hpp"
#include "codegen/matmul/candidate.hpp"

namespace kiln::codegen::cpu {
namespace {

using ir::Index;

class PackedSchedule {
 public:
  PackedSchedule(const matmul::Problem& problem, const Blocking& blocking, Index splits)
      : problem_(problem),
        blocking_(blocking),
        splits_(std::move(splits)),
        lanes_(blocking.lanes),
        out_(problem, lanes_, blocking.tile_rows().range().max,
             blocking.tile_columns().range().max),
        line_pitch_(blocking.depth + lanes_),
        panel_width_(blocking.panel_columns() * problem.products()),
        panel_pitch_((blocking.depth + 1) * panel_width_),
        strip_is_turned_(problem.is_read_along_lines(0)),
        strip_depth_pitch_(strip_is_turned_ ? round_up(blocking.strip_rows, lanes_) : 1),
        strip_(buffer((strip_is_turned_ ? strip_depth_pitch_ : blocking.strip_rows) * line_pitch_)),
        panels_(blocking.packs_panels ? buffer(blocking.panels.range().max * panel_pitch_) : -1),
        lines_(buffer(lanes_ * line_pitch_)) {}

  void emit() {
    const Index rows = blocking_.tile_rows();
    const Index columns = blocking_.tile_columns();
    out_.launch(
        {ceil_div(problem_.rows().extent, rows), ceil_div(problem_.columns().extent, columns)},
        rows * columns * problem_.depth().extent, blocking_.describe(),
        [&](const ir::Indices& tile) { emit_tile(tile[0] * rows, tile[1] * columns); });
  }

 private:
  /// A part of one axis.
  struct Span {
    Index start;
    Index length;
  };

  /// Where a strip meets a panel, in one slice.
  struct Patch {
    Index strip;
    Index panel;
    Span rows;     ///< The strip's.
    Span columns;  ///< The tile's.
    Span depth;
  };

  int buffer(std::int64_t size) { return out_.builder().shared_buffer(problem_.sum_dtype(), size); }

  Span span_of(const ir::Axis& axis, const Index& start, const Index& most) {
    return {start, out_.length_within(start, most, axis.extent)};
  }

  void for_each(const Index& count, const std::function<void(const Index&)>& body) {
    repeat(out_.writer(), count, body);
  }

  void emit_tile(const Index& row, const Index& column) {
    const Span rows = span_of(problem_.rows(), row, blocking_.tile_rows());
    const Span columns = span_of(problem_.columns(), column, blocking_.tile_columns());
    // Even with no terms there is a slice, since the epilogue must run.
    const Index slices =
        max(ceil_div(ceil_div(problem_.depth().extent, blocking_.depth), splits_), 1);
    const Index first = splits_ == 1 ? 0 : out_.batch()[0] * slices;
    for_each(slices, [&](const Index& slice) {
      const Span depth =
          span_of(problem_.depth(), (first + slice) * blocking_.depth, blocking_.depth);
      for (int product = 0; blocking_.packs_panels && product < problem_.products(); ++product) {
        if (problem_.is_read_along_lines(1 + product)) {
          copy_panels(product, columns, depth);
        } else {
          turn_panels(product, columns, depth);
        }
      }
      for_each(ceil_div(rows.length, blocking_.strip_rows), [&](const Index& strip) {
        const Index held = strip * blocking_.strip_rows;
        const Span own = span_of(problem_.rows(), row + held, blocking_.strip_rows);
        pack_strip(own, depth);
        for_each(ceil_div(columns.length, blocking_.panel_columns()), [&](const Index& panel) {
          add_to_sums(multiply({strip, panel, own, columns, depth}), held, panel, slice);
        });
        out_.builder().branch(out_.indices().below(slices - 2, slice), [&] {
          for_each(own.length, [&](const Index& line) {
            out_.finish_row(held + line, own.start + line, column, columns.length);
          });
        });
      });
    });
  }

  // Copies `count` lines that run along the depth. A line past the end repeats the last.
  void copy_lines(int operand, const Index& first, int count, const Span& depth, int buffer) {
    const Index& extent = problem_.lines(operand).extent;
    for_each(count, [&](const Index& held) {
      const Index line =
          out_.indices().bind(out_.indices().emit(min(first + held, extent - 1)), extent);
      out_.for_each_vector(problem_.depth(), depth.length, 1, [&](const Index& vector, Value mask) {
        const Index step = vector * lanes_;
        out_.store(buffer, held * line_pitch_ + step,
                   out_.operand(operand, line, depth.start + step + out_.lane(), mask));
      });
    });
  }

  // Its elements are used singly, so a strip can keep the order in which it is read.
  void pack_strip(const Span& rows, const Span& depth) {
    if (!strip_is_turned_) {
      return copy_lines(0, rows.start, blocking_.strip_rows, depth, strip_);
    }
    for_each(depth.length, [&](const Index& step) {
      for_each(strip_depth_pitch_ / lanes_, [&](const Index& vector) {
        const Index line = vector * lanes_ + out_.lane();
        out_.store(strip_, step * strip_depth_pitch_ + vector * lanes_,
                   out_.operand(0, rows.start + line, depth.start + step,
                                out_.indices().below(line, rows.length)));
      });
    });
  }

  // `vector` counts across the tile.
  Index panel_offset(int product, const Index& vector, const Index& step) const {
    return floor_div(vector, blocking_.panel_vectors) * panel_pitch_ + step * panel_width_ +
           (floor_mod(vector, blocking_.panel_vectors) +
            std::int64_t{product} * blocking_.panel_vectors) *
               lanes_;
  }

  void copy_panels(int product, const Span& columns, const Span& depth) {
    for_each(depth.length, [&](const Index& step) {
      const auto copy = [&](const Index& vector, Value mask) {
        const Index column = columns.start + vector * lanes_ + out_.lane();
        out_.store(panels_, panel_offset(product, vector, step),
                   out_.operand(1 + product, column, depth.start + step, mask));
      };
      out_.for_each_vector(problem_.columns(), columns.length, blocking_.panel_vectors, copy);
    });
  }

  void turn_panels(int product, const Span& columns, const Span& depth) {
    const Index panels = ceil_div(columns.length, blocking_.panel_columns());
    for_each(panels * blocking_.panel_vectors, [&](const Index& vector) {
      copy_lines(1 + product, columns.start + vector * lanes_, lanes_, depth, lines_);
      for_each(ceil_div(depth.length, lanes_), [&](const Index& square) {
        std::vector<Value> vectors(lanes_);
        for (int line = 0; line < lanes_; ++line) {
          vectors[line] = out_.load(lines_, square * lanes_ + line * line_pitch_);
        }
        vectors = transposed(out_.builder(), std::move(vectors));
        for (int step = 0; step < lanes_; ++step) {
          out_.store(panels_, panel_offset(product, vector, square * lanes_ + step), vectors[step]);
        }
      });
    });
  }

  // The inner loop's offsets are 64-bit, so that each load is a register plus a constant.
  Value wide(const Index& index) { return out_.builder().cast(out_.indices().emit(index), i64); }

  // The vectors of each product, at one step of a panel.
  std::vector<Value> load_panel(const Index& panel, Value step) {
    Builder& builder = out_.builder();
    const Value across = builder.multiply(step, wide(panel_width_));
    const Value start = builder.add(wide(panel * panel_pitch_), across);
    std::vector<Value> vectors;
    for (int column = 0; column < panel_width_; column += lanes_) {
      vectors.push_back(builder.load(panels_, builder.add(start, wide(column)), lanes_));
    }
    return vectors;
  }

  // The same if nothing was packed.
  std::vector<Value> read_panel(const Patch& patch, Value step) {
    const Index first_column = patch.columns.start + patch.panel * blocking_.panel_columns();
    const Index depth = patch.depth.start + out_.indices().bind(step, blocking_.depth);
    const Index& extent = problem_.columns().extent;
    const bool is_whole = floor_mod(extent, blocking_.panel_columns()) == 0;
    std::vector<Value> vectors;
    for (int product = 0; product < problem_.products(); ++product) {
      for (int start = 0; start < blocking_.panel_columns(); start += lanes_) {
        const Index column = first_column + start + out_.lane();
        const Value mask = is_whole ? Value() : out_.indices().below(column, extent);
        vectors.push_back(out_.operand(1 + product, column, depth, mask));
      }
    }
    return vectors;
  }

  // The next strip. Each panel takes some of the runs in which it is read.
  void prefetch_left(const Patch& patch, const Index& step) {
    const Index next = patch.rows.start + blocking_.strip_rows;
    const int last = blocking_.strip_rows - 1;
    for (int number = 0; number < blocking_.left_prefetches; ++number) {
      const Index run = patch.panel * blocking_.left_prefetches + number;
      if (strip_is_turned_) {
        out_.prefetch(0, next + last, patch.depth.start + step + run);
      } else {
        out_.prefetch(0, next + min(run, last), patch.depth.start + step);
      }
    }
  }

  // The panels of the next slice. Each patch takes some of their runs.
  void prefetch_right(int operand, const Patch& patch, const Index& step) {
    const Index next = patch.depth.start + blocking_.depth;
    const Index last = patch.columns.length - 1;
    for (int number = 0; number < blocking_.right_prefetches; ++number) {
      const Index run =
          (patch.strip * blocking_.panels + patch.panel) * blocking_.right_prefetches + number;
      if (problem_.is_read_along_lines(operand)) {
        out_.prefetch(operand, patch.columns.start + min(step, last),
                      next + min(run, blocking_.depth - 1));
      } else {
        out_.prefetch(operand, patch.columns.start + min(run, last), next + step);
      }
    }
  }

  // Returns a variable for each row, product and vector.
  std::vector<Value> multiply(const Patch& patch) {
    Builder& builder = out_.builder();
    std::vector<Value> sums(static_cast<std::size_t>(blocking_.strip_rows) * panel_width_ / lanes_);
    std::ranges::generate(sums, [&] { return builder.variable(out_.zeros()); });
    const Index& steps = patch.depth.length;
    for_each(blocking_.stint == blocking_.depth ? 1 : ceil_div(steps, blocking_.stint),
             [&](const Index& stint) {
               const Index first = stint * blocking_.stint;
               prefetch_left(patch, first);
               for (int operand = 1; operand < problem_.operands(); ++operand) {
                 prefetch_right(operand, patch, first);
               }
               const Value begin = wide(first);
               const Value end = wide(min(first + blocking_.stint, steps));
               builder.loop(begin, end, wide(1), [&](Value step) { add_step(sums, patch, step); });
             });
    return sums;
  }

  void add_step(const std::vector<Value>& sums, const Patch& patch, Value step) {
    Builder& builder = out_.builder();
    const std::vector<Value> rights =
        blocking_.packs_panels ? load_panel(patch.panel, step) : read_panel(patch, step);
    const Value down = builder.multiply(step, wide(strip_depth_pitch_));
    auto sum = sums.begin();
    for (int row = 0; row < blocking_.strip_rows; ++row) {
      const Value offset = builder.add(down, wide(row * (strip_is_turned_ ? 1 : line_pitch_)));
      const Value left = builder.splat(builder.load(strip_, offset), lanes_);
      for (const Value right : rights) {
        out_.multiply_add(*sum++, left, right);
      }
    }
  }

  void add_to_sums(const std::vector<Value>& sums, const Index& held, const Index& panel,
                   const Index& slice) {
    Builder& builder = out_.builder();
    const Index corner = out_.sum_offset(held, 0, panel * blocking_.panel_columns());
    const Value start = wide(corner);
    const auto for_each_sum = [&](const std::function<void(Value sum, Value offset)>& body) {
      auto sum = sums.begin();
      for (int row = 0; row < blocking_.strip_rows; ++row) {
        for (int product = 0; product < problem_.products(); ++product) {
          for (int column = 0; column < blocking_.panel_columns(); column += lanes_) {
            const std::int64_t distance = out_.sum_offset(row, product, column).offset();
            body(*sum++, builder.with_integer(ir::ElementOp::add, start, distance));
          }
        }
      }
    };
    builder.branch(out_.indices().below(0, slice), [&] {
      for_each_sum([&](Value sum, Value offset) {
        const Value before = builder.load(out_.sums(), offset, lanes_);
        builder.assign(sum, builder.add(before, builder.read(sum)));
      });
    });
    for_each_sum(
        [&](Value sum, Value offset) { builder.store(out_.sums(), offset, builder.read(sum)); });
  }

  const matmul::Problem& problem_;
  const Blocking& blocking_;
  Index splits_;
  int lanes_;
  MatmulWriter out_;
  // The pitches have room to spare, which spreads the lines over the cache's sets.
  std::int64_t line_pitch_;
  int panel_width_;  ///< A panel has a run for each product, at each step of the depth.
  std::int64_t panel_pitch_;
  bool strip_is_turned_;  ///< Whether the strip's rows, rather than its depth, are contiguous.
  std::int64_t strip_depth_pitch_;
  int strip_;
  int panels_;
  int lines_;  ///< Columns on their way to being turned.
};

}  // namespace

void schedule_packed_product(matmul::Problem problem) {
  const Blocking blocking = choose_blocking(problem);
  matmul::launch_in_parts(std::move(problem), blocking.splits,
                          [&](const matmul::Problem& parts, const Index& splits) {
                            PackedSchedule(parts, blocking, splits).emit();
                          });
}

}  // namespace kiln::codegen::cpu
