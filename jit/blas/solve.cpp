// Triangular solves. The system is halved until it is small, so that nearly all the work is in the
// products that carry one half's solution into the other. Small systems are solved by substitution:
// multiplying by their inverses would take fewer launches, but is not backward stable.
#include <bit>

#include "jit/blas/operands.hpp"
#include "jit/blas/routine.hpp"
#include "kiln/blas.hpp"
#include "ops/nodes.hpp"

namespace kiln::blas {
namespace {

// The rows of a small system. Each is an argument and a result of the one kernel that solves it.
constexpr std::int64_t kBlock = 16;

Dim shortfall_of(const Dim& rows) {
  return -rows % kBlock;
}

// The small systems on the diagonal, one below another. Each is a whole block, filled out from the
// identity, and is lower triangular: that of an upper triangle is reversed along both axes.
Expr diagonal_blocks(const Expr& a, const Expr& is_upper, const Expr& is_unit) {
  const Dim size = a.shape(0);
  const Expr position = expand_dims(arange(size + shortfall_of(size)), 1);
  const Expr down = position % kBlock;
  const Expr across = arange(kBlock);
  const auto in_a = [&](const Expr& offset) {
    return position - down + where(is_upper, kBlock - 1 - offset, offset);
  };
  const Expr row = in_a(down);
  const Expr column = in_a(across);
  const Expr is_stored =
      (row < size) & (column < size) & where(is_unit, across < down, across <= down);
  const Expr stored = take(a, where(is_stored, row * size + column, 0));
  return where(is_stored, stored, astype(across == down, a.dtype()));
}

// Takes a lower triangle and then the rows of the right-hand side, and gives those of the solution.
std::vector<Expr> substitute(std::span<const Expr> in) {
  const auto element = [&](std::int64_t row, std::int64_t column) {
    return take(take(in[0], row, 0), column, 0);
  };
  std::vector<Expr> solution;
  for (std::int64_t row = 0; row < kBlock; ++row) {
    Expr rest = in[row + 1];
    for (std::int64_t column = 0; column < row; ++column) {
      rest = ops::elementwise(ir::ElementOp::fma, {-element(row, column), solution[column], rest});
    }
    solution.push_back(rest / element(row, row));
  }
  return solution;
}

class Solver {
 public:
  /// Overwrites `b` with the solution of `a x = alpha b`.
  static void solve(const Stream& stream, Triangle triangle, Diagonal diagonal, double alpha,
                    const Tensor& a, const Tensor& b) {
    static const Routine blocks_of({"NN"}, diagonal_blocks);
    static const Routine whole_blocks({"NC"}, [](const Expr& x, const Expr& scale) {
      return pad(scale * x, {{0, shortfall_of(x.shape(0))}, {0, 0}});
    });
    if (alpha == 0 || b.size() == 0) {
      return rescale(stream, 0, b);
    }
    const bool is_upper = triangle == Triangle::upper;
    const Solver solver(stream, is_upper, a,
                        blocks_of.call(stream, {a, is_upper, diagonal == Diagonal::unit}),
                        whole_blocks.call(stream, {b, alpha}));
    const Rows all = {0, b.shape()[0]};
    solver.solve_rows(all);
    store(stream, solver.work_in(all), b);
  }

 private:
  struct Rows {
    std::int64_t first;
    std::int64_t count;
  };

  Solver(Stream stream, bool is_upper, Tensor a, Tensor blocks, Tensor work)
      : stream_(std::move(stream)),
        is_upper_(is_upper),
        a_(std::move(a)),
        blocks_(std::move(blocks)),
        work_(std::move(work)) {}

  Tensor work_in(Rows rows) const { return part_of(work_, 0, rows.first, rows.count); }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the size.
  void solve_rows(Rows rows) const {
    if (rows.count <= kBlock) {
      return solve_block(rows.first);
    }
    const auto half =
        static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(rows.count - 1)));
    const Rows top = {rows.first, half};
    const Rows bottom = {rows.first + half, rows.count - half};
    const Rows earlier = is_upper_ ? bottom : top;
    const Rows later = is_upper_ ? top : bottom;
    solve_rows(earlier);
    eliminate(earlier, later);
    solve_rows(later);
  }

  void eliminate(Rows solved, Rows waiting) const {
    const Tensor coupling =
        part_of(part_of(a_, 0, waiting.first, waiting.count), 1, solved.first, solved.count);
    if (work_.shape()[1] == 1) {
      gemv(-1, coupling, as_vector(work_in(solved)), 1, as_vector(work_in(waiting)), stream_);
    } else {
      gemm(-1, coupling, work_in(solved), 1, work_in(waiting), stream_);
    }
  }

  void solve_block(std::int64_t first) const {
    static const Routine routine(
        [] {
          Signature signature(kBlock + 1, "C");
          signature[0] = "";
          return signature;
        }(),
        substitute);
    const std::int64_t width = work_.shape()[1];
    std::vector<Tensor> rows;
    for (std::int64_t step = 0; step < kBlock; ++step) {
      const std::int64_t row = first + (is_upper_ ? kBlock - 1 - step : step);
      rows.push_back(work_.as_strided({width}, {1}, row * width));
    }
    std::vector<Argument> arguments = {part_of(blocks_, 0, first, kBlock)};
    arguments.insert(arguments.end(), rows.begin(), rows.end());
    routine.update(stream_, arguments, rows);
  }

  Stream stream_;
  bool is_upper_;
  Tensor a_;
  Tensor blocks_;
  Tensor work_;  ///< The right-hand side in whole blocks, which turns into the solution.
};

}  // namespace

void trsv(Triangle triangle, Diagonal diagonal, const Tensor& a, const Tensor& x,
          const OptionalStream& stream) {
  const Stream used = checked("trsv", {{"a", a, "NN"}, {"x", x, "N", Use::written}}, stream);
  Solver::solve(used, triangle, diagonal, 1, a, as_matrix(x));
}

void trsm(Side side, Triangle triangle, Diagonal diagonal, double alpha, const Tensor& a,
          const Tensor& b, const OptionalStream& stream) {
  const Stream used = checked(
      "trsm", {{"a", a, side == Side::left ? "MM" : "NN"}, {"b", b, "MN", Use::written}}, stream);
  if (side == Side::left) {
    Solver::solve(used, triangle, diagonal, alpha, a, b);
  } else {
    Solver::solve(used, opposite(triangle), diagonal, alpha, transposed(a), transposed(b));
  }
}

}  // namespace kiln::blas
