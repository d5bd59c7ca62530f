// Vectors run along the depth, straight from memory. A few columns are read side by side, and each
// vector of them meets a few rows, which stay in the cache.
#include <algorithm>
#include <bit>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "codegen/cpu/matmul.hpp"
#include "codegen/cpu/matmul_writer.hpp"
#include "codegen/cpu/segments.hpp"

namespace kiln::codegen::cpu {
namespace {

using ir::Index;

constexpr int kDotRows = 4;
constexpr int kDotColumns = 4;
constexpr int kDotTaskColumns = 16;

// The sums of neighbouring lanes of the sources, laid end to end.
Value add_neighbours(Builder& builder, const std::vector<Value>& sources) {
  const auto every_other = [&](int first) {
    std::vector<int> selection;
    for (int lane = first; lane < builder.lanes_of(sources[0]) * std::ssize(sources); lane += 2) {
      selection.push_back(lane);
    }
    return builder.pick(sources, std::move(selection));
  };
  const Value even = every_other(0);
  return builder.add(even, every_other(1));
}

// A lane for the total of each vector. They are a power of two, and no more than the lanes.
Value totals_of(Builder& builder, std::vector<Value> vectors) {
  const auto count = std::ssize(vectors);
  for (std::size_t pair = 0; pair + 1 < vectors.size(); pair += 2) {
    vectors.push_back(add_neighbours(builder, {vectors[pair], vectors[pair + 1]}));
  }
  Value totals = vectors.back();
  while (builder.lanes_of(totals) > count) {
    totals = add_neighbours(builder, {totals});
  }
  return totals;
}

int dot_rows(const matmul::Problem& problem) {
  const Index& rows = problem.rows().extent;
  if (rows.constant()) {
    return static_cast<int>(ceil_div(rows.offset(), ceil_div(rows.offset(), kDotRows)));
  }
  int count = 1;
  while (count < kDotRows && !problem.program().assumptions().at_most(rows, count)) {
    count *= 2;
  }
  return count;
}

class DotSchedule {
 public:
  explicit DotSchedule(const matmul::Problem& problem)
      : problem_(problem),
        lanes_(sum_lanes(problem, problem.sizes().depth)),
        rows_(dot_rows(problem)),
        out_(problem, lanes_, rows_, kDotTaskColumns) {
    const unsigned room = sum_registers(problem.program().target()) / (rows_ * problem.products());
    columns_ = std::clamp(static_cast<int>(std::bit_floor(room)), 1, std::min(kDotColumns, lanes_));
  }

  void emit() {
    const Index& height = problem_.rows().extent;
    const Index& width = problem_.columns().extent;
    out_.launch(
        {ceil_div(width, kDotTaskColumns), ceil_div(height, rows_)},
        problem_.depth().extent * kDotTaskColumns * rows_,
        fmt::format("{} x {} dot products of {} lanes", rows_, columns_, lanes_),
        [&](const ir::Indices& task) { emit_task(task[1] * rows_, task[0] * kDotTaskColumns); });
  }

 private:
  void emit_task(const Index& row, const Index& column) {
    const Index width = out_.length_within(column, kDotTaskColumns, problem_.columns().extent);
    repeat(out_.writer(), ceil_div(width, columns_),
           [&](const Index& group) { multiply(row, column, group * columns_); });
    repeat(out_.writer(), out_.length_within(row, rows_, problem_.rows().extent),
           [&](const Index& held) { out_.finish_row(held, row + held, column, width); });
  }

  // A line past the end repeats the last, so that only the depth needs a mask.
  ir::Indices lines_from(int operand, const Index& first, int count) {
    const Index& extent = problem_.lines(operand).extent;
    ir::Indices lines;
    for (int line = 0; line < count; ++line) {
      lines.push_back(
          out_.indices().bind(out_.indices().emit(min(first + line, extent - 1)), extent));
    }
    return lines;
  }

  void multiply(const Index& row, const Index& column, const Index& held_column) {
    Builder& builder = out_.builder();
    const ir::Indices rows = lines_from(0, row, rows_);
    const ir::Indices columns = lines_from(1, column + held_column, columns_);
    // By product, then row, then column.
    std::vector<Value> sums(static_cast<std::size_t>(problem_.products()) * rows_ * columns_);
    std::ranges::generate(sums, [&] { return builder.variable(out_.zeros()); });
    const ir::Axis& depth = problem_.depth();
    out_.for_each_vector(depth, depth.extent, 1, [&](const Index& vector, Value mask) {
      add_terms(sums, rows, columns, vector * lanes_ + out_.lane(), mask);
    });
    auto sum = sums.begin();
    for (int product = 0; product < problem_.products(); ++product) {
      for (int held = 0; held < rows_; ++held) {
        std::vector<Value> vectors(columns_);
        std::ranges::generate(vectors, [&] { return builder.read(*sum++); });
        out_.store(out_.sums(), out_.sum_offset(held, product, held_column),
                   totals_of(builder, std::move(vectors)));
      }
    }
  }

  void add_terms(const std::vector<Value>& sums, const ir::Indices& rows,
                 const ir::Indices& columns, const Index& depth, Value mask) {
    std::vector<Value> lefts;
    for (const Index& row : rows) {
      lefts.push_back(out_.operand(0, row, depth, mask));
    }
    for (int product = 0; product < problem_.products(); ++product) {
      for (int column = 0; column < columns_; ++column) {
        const Value right = out_.operand(1 + product, columns[column], depth, mask);
        for (int row = 0; row < rows_; ++row) {
          out_.multiply_add(sums[(product * rows_ + row) * columns_ + column], lefts[row], right);
        }
      }
    }
  }

  const matmul::Problem& problem_;
  int lanes_;
  int rows_;  ///< With `columns_`, the dot products that are in registers at once.
  int columns_ = 1;
  MatmulWriter out_;
};

}  // namespace

void schedule_dot_products(const matmul::Problem& problem) {
  DotSchedule(problem).emit();
}

}  // namespace kiln::codegen::cpu
